"""Which program has loaded or stored each element of a tensor, to prove that no two meet."""

import numpy as np

from harness.backends.triton.interpreter.lockstep.elements import Elements
from harness.backends.triton.interpreter.lockstep.signals import OneAtATime

SEVERAL = -1  # in place of a program's number; those count from 1
MOST_ELEMENTS = 1 << 26  # of a tensor whose elements are each kept track of, here or for races
_MOST_DEFERRED = 1 << 19  # lanes


class Claims:
    """Most tensors are never stored to, so a tensor's loads are only set aside until it is."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._deferred: list[tuple[Elements, np.ndarray]] = []
        self._deferred_lanes = 0
        self._loaders: np.ndarray | None = None
        self._storers: np.ndarray | None = None

    @property
    def is_stored(self) -> bool:
        return self._storers is not None

    def load(self, elements: Elements, programs: np.ndarray) -> None:
        if self._storers is not None:
            _expect_free(elements.read(self._storers), programs)
            self._mark_loaded(elements, programs)
        elif self._deferred_lanes <= _MOST_DEFERRED:
            self._deferred_lanes += elements.size
            self._deferred.append((elements, programs))

    def store(self, elements: Elements, programs: np.ndarray) -> None:
        if self._storers is None:
            if self._size > MOST_ELEMENTS or self._deferred_lanes > _MOST_DEFERRED:
                raise OneAtATime
            self._storers = np.zeros(self._size, np.int32)
            while self._deferred:
                self._mark_loaded(*self._deferred.pop())
        else:
            _expect_free(elements.read(self._storers), programs)
        if self._loaders is not None:
            _expect_free(elements.read(self._loaders), programs)
        elements.write(self._storers, programs)
        if (programs == SEVERAL).any() or (elements.read(self._storers) != programs).any():
            raise OneAtATime

    def _mark_loaded(self, elements: Elements, programs: np.ndarray) -> None:
        if self._loaders is None:
            self._loaders = np.zeros(self._size, np.int32)
        before = elements.read(self._loaders)
        elements.write(self._loaders, programs)
        shared = ((before != 0) & (before != programs)) | (elements.read(self._loaders) != programs)
        if shared.any():
            self._loaders[elements.indices[shared]] = SEVERAL


def _expect_free(holders: np.ndarray, programs: np.ndarray) -> None:
    if holders.any() and ((holders != 0) & (holders != programs)).any():
        raise OneAtATime
