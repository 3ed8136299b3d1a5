"""Decides which calls become cases, and follows each of those through its forward and backward pass."""

import hashlib
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.calling.outputs import default_outputs
from harness.calling.torch_errors import is_device_fault
from harness.capturing.arguments import Arguments, NotReal
from harness.capturing.calls import Call, Callee
from harness.capturing.draft import Draft
from harness.capturing.journal import Entry, Settings, note
from harness.capturing.naming import Address, Uncapturable, line_of, programs_frame
from harness.capturing.writes import Watched, WeakTensor
from harness.case.roles import Role
from harness.errors import KernelFault
from harness.trial.exceptions import summary_of

MOST_KINDS = 16  # of one kernel
MOST_NUMBERS = 2  # at the same sizes; a step count or a seed would never repeat
MOST_ATTEMPTS = 3  # at a call that raises, or does nothing
MOST_REASONS = 3  # for one kernel
BACKWARD_PASSES = 8  # that each case learns from
MOST_FOLLOWED = 256  # tensors, of the calls that still await a backward pass

Named = list[tuple[str, torch.Tensor]]


@dataclass
class _Kernel:
    address: Address | None = None
    is_refused: bool = False
    unstorable: set[Hashable] = field(default_factory=set)  # types of arguments
    # By kind of call, then by sizes and numbers. None for a case that needs no more watching.
    cases: dict[Hashable, dict[tuple[Hashable, Hashable], "_Case | None"]] = field(default_factory=dict)
    failed_attempts: int = 0
    said: set[str] = field(default_factory=set)


class Recorder:
    """None of its own failures reaches the program. Each is listed as the reason why a kernel has no case."""

    def __init__(self, settings: Settings, communications: Callable[[], int] = int) -> None:
        """`communications` counts the collectives that the process has begun."""
        self.settings, self._communications = settings, communications
        self._kernels: dict[Hashable, _Kernel] = {}
        self._lock = threading.RLock()

    def begin(
        self, key: Hashable, callee: Callee, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Call | None:
        """Returns None if no case can stand for the call, so that the kernels inside it get their own."""
        kernel = self._kernels.get(key) or self._kernels.setdefault(key, _Kernel())
        types = tuple(type(each).__qualname__ for each in (*args, *kwargs.values()))
        if kernel.is_refused or types in kernel.unstorable or _is_replayed():
            return None
        with self.guarded(kernel, callee.label, quietly=False):
            kernel.is_refused = True
            kernel.address = kernel.address or callee.address()
            kernel.is_refused = False
            try:
                with torch._C.DisableTorchFunction():
                    call = Arguments(args, kwargs, self.settings.out)
            except NotReal:
                return None
            except Uncapturable:
                kernel.unstorable.add(types)
                raise
            return self._admitted(kernel, callee, call, args, kwargs)
        return None

    @contextmanager
    def guarded(self, kernel: _Kernel, label: str, quietly: bool = True) -> Iterator[None]:
        """Turns a failure into a note. `quietly` hides the block from the program's own modes and graphs."""
        try:
            with self._lock, _unseen() if quietly else torch._C.DisableTorchFunctionSubclass():
                yield
        except Exception as error:
            reason = (
                str(error) if isinstance(error, Uncapturable) else f"recording it raised {summary_of(error)}"
            )
            if reason not in kernel.said and len(kernel.said) < MOST_REASONS:
                kernel.said.add(reason)
                self._note(Entry(kind="uncaptured", kernel=label, text=reason))

    def _admitted(
        self, kernel: _Kernel, callee: Callee, call: Arguments, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Call:
        alike, variant = kernel.cases.get(call.kind, {}), (call.sizes, (call.numbers, callee.grid))
        if variant in alike:
            case = alike[variant]
            return _Repeat(case, call) if case and case.awaits_backward else Call()
        if (
            len(alike) >= self.settings.calls
            or sum(sizes == call.sizes for sizes, _ in alike) >= MOST_NUMBERS
            or (not alike and len(kernel.cases) >= MOST_KINDS)
            or kernel.failed_attempts >= MOST_ATTEMPTS * MOST_KINDS
        ):
            if "merged" not in kernel.said:
                kernel.said.add("merged")
                self._note(Entry(kind="merged", kernel=callee.label))
            return Call()
        assert kernel.address
        kernel.cases[call.kind], alike[variant] = alike, None
        identity = repr((kernel.address.arguments(self.settings.out), call.kind, variant))
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", callee.label)[:80]
        name = f"{stem}_{hashlib.sha256(identity.encode()).hexdigest()[:6]}"
        if (self.settings.out / f"{name}.yaml").exists():
            self._note(Entry(kind="kept", kernel=callee.label, case=name))
            return Call()
        names = [*callee.parameters(), *(f"arg{at}" for at in range(len(args)))]
        given = {
            name if name not in kwargs else f"{name}_": each for name, each in zip(names, args, strict=False)
        }
        with _unseen():
            draft = Draft(name, callee, kernel.address, call, given | kwargs, self.settings)
            guarded = partial(self.guarded, kernel, callee.label)
            alike[variant] = case = _Case(draft, kernel, guarded, self._communications)

            def forget() -> None:
                kernel.failed_attempts += 1
                del alike[variant]

            first = _First(case, call, forget)
        self._note(Entry(kind="case", kernel=callee.label, case=name, text=first.place))
        return first

    def _note(self, entry: Entry) -> None:
        if self.settings.scratch.is_dir():  # a process may outlive its command
            note(self.settings, entry)


class _Case:
    def __init__(
        self, draft: Draft, kernel: _Kernel, guarded: Callable[[], Any], communications: Callable[[], int]
    ) -> None:
        self.draft, self.guarded, self._kernel = draft, guarded, kernel
        self._communications, self._communications_before = communications, communications()
        self._passes_left = BACKWARD_PASSES if draft.is_differentiated else 0
        # Checkpointing hands one call's backward pass the tensors of a later call, so all are watched.
        self._followed: deque[tuple[str, WeakTensor]] = deque(maxlen=MOST_FOLLOWED)
        self._watched: Watched | None = None

    @property
    def awaits_backward(self) -> bool:
        return self._passes_left > 0

    def refuse_if_it_communicated(self) -> None:
        if self._communications() != self._communications_before:
            self._kernel.is_refused, self._passes_left = True, 0
            self.draft.withdraw()
            raise Uncapturable("it uses a process group")

    def follow(self, tensors: Named) -> None:
        self._followed += [(name, WeakTensor.of(tensor)) for name, tensor in tensors]
        if self._watched:
            self._watched.add(tensors)

    def await_backward(self, result: Any) -> None:
        outputs = [
            pair for pair in default_outputs(result, self.draft.name).items() if torch.is_tensor(pair[1])
        ]
        self.follow(outputs)
        if node := next((tensor.grad_fn for _, tensor in outputs if tensor.grad_fn), None):
            places = {name: (each.output_nr, each.shape) for name, each in outputs if each.grad_fn is node}
            node.register_prehook(partial(self._before_backward, places))
            node.register_hook(self._after_backward)

    def _before_backward(self, places: dict[str, tuple[int, torch.Size]], gradients: Sequence[Any]) -> None:
        if not self.awaits_backward or _is_replayed():
            return
        with self.guarded():
            upstream = {
                name: gradients[at]
                for name, (at, shape) in places.items()
                if gradients[at] is None or gradients[at].shape == shape
            }
            self.draft.note_upstream(upstream)
            self.draft.write()
            alive = [(name, tensor) for name, weak in self._followed if (tensor := weak.get()) is not None]
            alive += [
                (Role.UPSTREAM.name_for(name), each) for name, each in upstream.items() if each is not None
            ]
            self._watched, self._communications_before = Watched(alive), self._communications()

    def _after_backward(self, *gradients: Any) -> None:
        watched, self._watched = self._watched, None
        if watched:
            with self.guarded():
                self._passes_left -= 1
                self.refuse_if_it_communicated()
                self.draft.note_overwritten(watched.overwritten())
                self.draft.write()


class _Repeat(Call):
    def __init__(self, case: _Case, call: Arguments) -> None:
        self._case = case
        with case.guarded():
            case.follow(list(zip(case.draft.names, call.tensors, strict=True)))

    def returned(self, result: Any) -> None:
        with self._case.guarded():
            self._case.await_backward(result)


class _First(Call):
    """Its case is written before the kernel runs, as the program may not survive that."""

    def __init__(self, case: _Case, call: Arguments, forget: Callable[[], None]) -> None:
        self._case, self._forget, self.place = case, forget, _place()
        inputs = list(zip(case.draft.names, call.tensors, strict=True))
        self._watched = Watched(inputs)
        self._inputs, self._changed = inputs, set[str]()
        case.follow(inputs if case.awaits_backward else [])
        case.draft.description = f"The program ended in this call, at {self.place}"
        case.draft.write()

    def changed_already(self, tensors: Sequence[torch.Tensor]) -> None:
        self._changed = {name for name, each in self._inputs if any(each is other for other in tensors)}

    def returned(self, result: Any) -> None:
        draft = self._case.draft
        with self._case.guarded():
            self._case.refuse_if_it_communicated()
            try:
                draft.description = f"Captured at {self.place}"
                draft.note_results(
                    default_outputs(result, draft.name), self._changed | self._watched.overwritten()
                )
                draft.write()
                draft.check()
            except Exception:
                self._withdraw()
                raise
            if self._case.awaits_backward:
                self._case.await_backward(result)

    def raised(self, error: BaseException | None) -> None:
        if isinstance(error, KernelFault | KeyboardInterrupt | SystemExit) or (
            error and is_device_fault(error)
        ):
            return
        with self._case.guarded():
            self._withdraw()
            raise Uncapturable(f"a call raised {summary_of(error) if error else 'an exception'}")

    def _withdraw(self) -> None:
        self._case.draft.withdraw()
        self._forget()


@contextmanager
def _unseen() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.no_grad():
        yield


def _is_replayed() -> bool:
    """Whether a graph is being recorded, in which no value can be read."""
    return (
        torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )


def _place() -> str:
    frame = programs_frame(sys._getframe())
    place = line_of(frame) if frame else "an unknown line"
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    return place + f", in {test}" * bool(test)
