"""Chooses OpInfo's samples, and says which of them have no one right result to compare with."""

import random
import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

MOST_ELEMENTS = 1 << 15
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
# By the op's name: the freedom that its definition leaves.
NOT_UNIQUE = {
    **dict.fromkeys(("linalg.eig", "linalg.eigh", "linalg.svd", "svd"), "the signs of vectors are free"),
    "linalg.eigvals": "the order of eigenvalues is free",
}


class Sample:
    """A call's tensors, apart from its other arguments."""

    def __init__(self, index: int, given: Any, dtype: torch.dtype) -> None:
        self.index, self.kwargs = index, given.kwargs
        leaves, self._structure = tree_flatten(((given.input, *given.args), given.kwargs), _is_size)
        self._leaves = [each.detach() if _is_complex(each) else each for each in leaves]
        self._given = list({id(each): each for each in self._leaves if torch.is_tensor(each)}.values())
        # The harness needs a tensor that is not complex, and a factory such as `linspace` takes none.
        unused = [torch.zeros((), dtype=dtype)] if all(map(_is_complex, self._given)) else []
        self.tensors = [*self._given, *unused]
        self.elements = max(each.numel() for each in self.tensors)

    def __str__(self) -> str:
        shown = [list(each.shape) if torch.is_tensor(each) else each for each in self._leaves]
        return str(tree_unflatten(shown, self._structure))

    def bound(self, op: Callable[..., Any]) -> Callable[..., tuple[torch.Tensor, ...]]:
        """Returns `op` as a function of the tensors alone. Complex results become pairs of floats."""

        def function(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
            copies = dict(zip(map(id, self._given), tensors, strict=False))
            args, kwargs = tree_unflatten([copies.get(id(x), x) for x in self._leaves], self._structure)
            return tuple(_real(each) for each in tree_leaves(op(*args, **kwargs)) if each is not None)

        return function


def chosen_samples(info: Any, dtype: torch.dtype, backward: bool, count: int) -> list[Sample]:
    """Returns `count` small samples in a seeded order, of which the first is no scalar if any is not."""
    seed = zlib.crc32(f"{info.full_name} {dtype}".encode())
    torch.manual_seed(seed)
    random.seed(seed)
    given = info.sample_inputs("cpu", dtype, requires_grad=backward, set_seed=False)
    samples = [Sample(index, each, dtype) for index, each in enumerate(given)]
    random.Random(seed).shuffle(samples)
    samples.sort(key=lambda sample: sample.elements > MOST_ELEMENTS)
    first = [sample for sample in samples if 1 < sample.elements <= MOST_ELEMENTS][:1]
    return [*first, *(sample for sample in samples if sample not in first)][:count]


def why_left_out(info: Any, sample: Sample) -> str:
    """Says why the op has no one result that the harness could compare. Empty if it has."""
    if info.name in UNINITIALISED:
        return "its result is uninitialised"
    if info.name in NOT_UNIQUE:
        return f"its result is not unique: {NOT_UNIQUE[info.name]}"
    if any(each.layout != torch.strided for each in sample.tensors):
        return "it takes or gives a sparse tensor"
    if sample.elements > MOST_ELEMENTS:
        return f"an input has over {MOST_ELEMENTS} elements"
    if info.name.startswith("as_strided") and sample.kwargs.get("storage_offset") is not None:
        return "it reads a storage at a fixed offset, and the harness puts guard bands before an input"
    try:
        with torch.no_grad(), _Draws() as draws:
            results = sample.bound(info.op)(*(each.clone() for each in sample.tensors))
    except (RuntimeError, AssertionError):
        return "the op itself refuses the sample on a CPU"
    if any(each.dtype == torch.uint64 for each in results):
        return "the harness does not compare uint64"
    if draws.seen:
        return "it draws random numbers"
    return "it takes or gives a sparse tensor" if any(x.layout != torch.strided for x in results) else ""


class _Draws(TorchDispatchMode):
    """Notes whether an op advances the generator. OpInfo's wrappers put its state back afterwards."""

    seen = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.get_rng_state()
        result = func(*args, **(kwargs or {}))
        self.seen |= not before.equal(torch.get_rng_state())
        return result


def _real(result: Any) -> torch.Tensor:
    tensor = result if torch.is_tensor(result) else torch.tensor(result)
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _is_complex(value: Any) -> bool:
    return torch.is_tensor(value) and value.is_complex()


def _is_size(value: Any) -> bool:
    return isinstance(value, torch.Size)
