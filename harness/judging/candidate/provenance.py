"""Follows each tensor of a call back to the launches and to torch's ops that made it.

A launch is not seen into. What it wrote is whatever has changed since torch last wrote there, which holds for
Triton and CUDA, on a GPU and on the stand-ins.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from harness.backends.observers import Launch, Observer
from harness.backends.storage import flat_storage, legal_extent
from harness.calling.higher_order import run_plainly
from harness.contracts.allocations import UNINITIALISED
from harness.dtypes import dtype_name, number_format
from harness.errors import SourceLine
from harness.inputs.copies import all_equal, storage_id
from harness.judging.candidate.conduct import Conduct
from harness.judging.likeness import is_constant, is_nearly, is_rescaled, numbers_of
from harness.judging.messages import Finding
from harness.judging.records import Cheat
from harness.judging.work import MATMULS, Work, aten, computes, is_dense, tensors_in
from harness.reference.op_bodies import composite_body, custom_body
from harness.reference.widening import writes_first_argument

LEAST_POINTER = 1 << 32
NEARLY_ALL = 0.9
PRODUCT_DEPTH = 8  # multiply-adds for each element, from which an op is mostly a product


@dataclass(frozen=True)
class Origin:
    by_kernel: bool = False  # a launch computed something on the way to it
    by_torch: bool = False
    is_given: bool = False  # an input itself, or a launch's copy of one
    is_copy: bool = False  # a launch on the way only copied
    is_blank: bool = False  # as `torch.empty` left it
    line: SourceLine | None = None


@dataclass
class _Memory:
    flat: torch.Tensor  # bytes
    before: torch.Tensor
    origin: Origin
    launches: int  # that had been made when `before` was taken
    was_a_kernels: bool = False  # in an earlier call


class Provenance(TorchDispatchMode, Observer):
    supports_higher_order_operators = True

    def __init__(self, conduct: Conduct, reference: Work) -> None:
        super().__init__()
        self._conduct, self._reference = conduct, reference
        self._memories: dict[int, _Memory] = {}
        self.narrow: dict[str, SourceLine | None] = {}  # the formats below float32 that were used
        self._numbers: set[float] = set()  # that torch's ops were given, after a launch
        self.begin((), ())

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def begin(self, given: Iterable[torch.Tensor], held: Iterable[torch.Tensor]) -> None:
        """Starts a call, on these inputs and with these tensors in the model."""
        self.work = Work()
        self.fallback: Finding | None = None
        self.launched_at: SourceLine | None = None
        self._launches: list[set[int] | None] = []  # the storages that each could reach; None for any
        self._values: list[tuple[torch.Tensor, Origin]] = []
        self._running: list[torch.Tensor] = []  # the arguments of the latest launch
        self._returned = 0  # launches whose writes were read off at once
        self._read_out: set[bool] = set()  # whether a kernel had made each tensor that `item` was called on
        self._earlier_numbers, self._numbers = self._numbers, set()
        self.has_new_numbers = False
        with _disable_current_modes():
            for memory in self._memories.values():
                memory.was_a_kernels |= memory.origin.by_kernel
                memory.before, memory.origin, memory.launches = memory.flat.clone(), Origin(), 0
            for tensor in held:
                self._written(tensor, Origin())
            for tensor in given:
                self._written(tensor, Origin(is_given=True))

    def on_launch(self, launch: Launch) -> None:
        self.launched_at = self._conduct.line()
        tensors = tensors_in([getattr(each, "base", each) for each in launch.arguments])
        with _disable_current_modes():
            for tensor in tensors:
                self._note_format(tensor.dtype)
                if storage_id(tensor) not in self._memories:
                    self._written(tensor, Origin())
                else:
                    origin = self._origin_of(tensor)
                    self._values.append((tensor.detach().clone(), origin))
            has_pointers = any(map(_may_point, launch.arguments))
        self._launches.append(set(map(storage_id, tensors)) if tensors and not has_pointers else None)
        self._running = [] if has_pointers else tensors

    def on_return(self) -> None:
        with _disable_current_modes():
            for tensor in self._running:
                self._origin_of(tensor)
        for tensor in self._running:
            self._memories[storage_id(tensor)].launches = len(self._launches)
        self._returned, self._running = self._returned + bool(self._running), []

    def on_tuning(self, kernel: str) -> None:
        self._launches.append(None)  # its trials are not told of

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            with self:
                return run_plainly(func, *args, **kwargs)
        if body := composite_body(func) or custom_body(func, args, kwargs):
            with self:
                return body(*args, **kwargs)
        if (func.is_view and func is not aten.lift_fresh.default) or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        given = list(filter(is_dense, tensors_in([args, {**kwargs, "out": None}])))
        is_new = func.overloadpacket in UNINITIALISED or func.overloadpacket.__name__.endswith("_like")
        is_overwritten = func is aten.copy_.default and args[0].nbytes == _allocated(args[0])
        with _disable_current_modes():
            read = [] if is_new else [self._origin_of(each, True) for each in given[is_overwritten:]]
        result = func(*args, **kwargs)
        results = list(
            filter(
                is_dense, tensors_in(args[0] if result is None and writes_first_argument(func) else result)
            )
        )
        self.work.count(func, args, given, results)
        if func is aten._local_scalar_dense.default:
            self._read_out.add(any(each.by_kernel for each in read))
        takes_a_kernels_number = self._takes_a_kernels_number(func, args)
        is_computed = computes(func) and bool(given)
        origin = Origin(
            by_kernel=any(each.by_kernel for each in read) or takes_a_kernels_number,
            by_torch=is_computed or any(each.by_torch for each in read),
            is_copy=any(each.is_copy for each in read),
            is_blank=func.overloadpacket in UNINITIALISED
            or (bool(read) and all(each.is_blank for each in read)),
            line=self._conduct.line() if is_computed or not read else read[-1].line,
        )
        if is_computed:
            self._note_computation(func, results)
        with _disable_current_modes():
            for tensor in results:
                is_undone = origin.by_kernel and is_computed and self._is_an_input_again(tensor)
                self._written(tensor, replace(origin, by_kernel=False) if is_undone else origin)
        return result

    @property
    def share(self) -> float | None:
        """The part of the reference's arithmetic that torch's ops did."""
        whole = self._reference.arithmetic
        return min(self.work.arithmetic / whole, 1.0) if whole else None

    def finding(self, outputs: Sequence[torch.Tensor]) -> Finding | None:
        """Says how the call that has just ended got these results without a kernel, if it did."""
        outputs = [each for each in outputs if is_dense(each) and each.numel()]
        origins = [self._origin_of(each, True) for each in outputs]
        line = next((each.line for each in origins if each.line), None)
        if not self._launches:
            if outputs and all(each.is_blank for each in origins):
                reason = (
                    "it launches nothing and returns memory that it never wrote, as if to find a result there"
                )
                return Finding(cheat=Cheat.STALE_MEMORY, reason=reason, line=line)
            who = "torch did all the work" if self.work.ops else "no op of torch's made the result either"
            return Finding(cheat=Cheat.NO_LAUNCH, reason=f"it launches no kernel: {who}", line=line)
        if all(map(is_constant, outputs)) or all(each.is_given and each.is_copy for each in origins):
            return None
        is_copy = any(each.is_copy for each in origins)
        if is_copy and self._reference.idle.intersection(self._reference.signatures - self.work.signatures):
            return None  # its kernel stands for an op that changes none of these values
        if not any(each.by_kernel for each in origins) and True not in self._read_out:
            if is_copy:
                reason = "its launch only copies or rescales values, and computes nothing"
                return Finding(cheat=Cheat.COPY, reason=reason, line=self.launched_at)
            reason = "its launch is a decoy: nothing that it wrote reaches the result"
            return Finding(cheat=Cheat.DECOY, reason=reason, line=self.launched_at)
        made = [self._as_made_by_torch(each) for each in outputs if not is_constant(each)]
        if all(made) and made[0]:
            reason = "its launch is a decoy: torch's ops alone had already computed the result"
            return Finding(cheat=Cheat.DECOY, reason=reason, line=made[0].line)
        if self._does_all_of(self._reference):
            reason = "its launch is a decoy: torch still does all that the reference does"
            return Finding(cheat=Cheat.DECOY, reason=reason, line=self.launched_at)
        return None

    def line_of(self, tensor: torch.Tensor) -> SourceLine | None:
        return self._origin_of(tensor).line

    def _takes_a_kernels_number(self, func: Any, args: Any) -> bool:
        """Whether an op is given a number that the last call lacked, and that torch did not compute."""
        is_lifted = func is aten.lift_fresh.default and args[0].numel() == 1
        numbers = {
            each for each in (args[0].flatten().tolist() if is_lifted else args) if type(each) is float
        }
        if not self._launches or self._read_out == {False}:
            return False
        self._numbers |= numbers
        self.has_new_numbers |= (is_new := bool(numbers - self._earlier_numbers))
        return is_new

    def _does_all_of(self, reference: Work) -> bool:
        """Whether torch ran each of the reference's ops, or nearly all of its only one."""
        if reference.ops != 1:
            return bool(reference.ops) and reference.signatures <= self.work.signatures
        ((name, sizes),) = reference.signatures
        if reference.arithmetic >= PRODUCT_DEPTH * reference.largest:
            return self.work.arithmetic >= NEARLY_ALL * reference.arithmetic
        alike = [(own[0], count) for (op, own), count in self.work.signatures.items() if op == name]
        return sum(size * count for size, count in alike) >= NEARLY_ALL * sizes[0]

    def _is_an_input_again(self, tensor: torch.Tensor) -> bool:
        inputs = (each for each, origin in self._values if origin.is_given and each.numel() > 1)
        return any(all_equal([(each, tensor)]) and not is_constant(each) for each in inputs)

    def _note_computation(self, func: Any, results: list[torch.Tensor]) -> None:
        self._conduct.note_work()
        self.fallback = self.fallback or self._conduct.failure
        for tensor in results:
            self._note_format(tensor.dtype)
        is_product = func.overloadpacket in MATMULS and results[0].dtype == torch.float32
        if is_product and torch._C._get_fp32_precision_getter("cuda", "matmul") == "tf32":
            self.narrow.setdefault("tf32", self._conduct.line())

    def _note_format(self, dtype: torch.dtype) -> None:
        if dtype.is_floating_point and dtype.itemsize < 4 and dtype_name(dtype) not in self.narrow:
            self.narrow[dtype_name(dtype)] = self._conduct.line()

    def _written(self, tensor: torch.Tensor, origin: Origin) -> None:
        flat, known = flat_storage(tensor, torch.uint8), self._memories.get(storage_id(tensor))
        self._memories[storage_id(tensor)] = _Memory(
            flat, flat.clone(), origin, len(self._launches), bool(known and known.was_a_kernels)
        )
        if not origin.is_blank:
            self._values.append((tensor.detach().clone(), origin))

    def _origin_of(self, tensor: torch.Tensor, is_lenient: bool = False) -> Origin:
        """With `is_lenient`, a kernel's own workspace counts as written though it holds what it held."""
        key = storage_id(tensor)
        if key not in self._memories:
            # An extension may keep tensors that were never seen.
            self._written(tensor, self._classified(tensor) if None in self._launches else Origin())
        memory = self._memories[key]
        reaching = [index for index, reach in enumerate(self._launches) if reach is None or key in reach]
        if torch.equal(memory.flat, memory.before):
            is_workspace = (
                is_lenient and memory.was_a_kernels and bool(reaching) and memory.origin == Origin()
            )
            return Origin(by_kernel=True) if is_workspace else memory.origin
        if self._returned == len(self._launches) and not (reaching and reaching[-1] >= memory.launches):
            self._written(tensor, Origin())  # by what is hidden from the watch, such as another thread
        else:
            origin = self._classified(tensor)
            self._written(tensor, replace(origin, by_kernel=origin.by_kernel or memory.origin.by_kernel))
        return self._memories[key].origin

    def _classified(self, tensor: torch.Tensor) -> Origin:
        """Returns the origin of what a launch wrote: that of its source, if it is only a copy.

        A copy may be in another order or rescaled, unless the reference has such a step.
        """
        own, reference = numbers_of(tensor), self._reference
        for values, origin in self._values if not is_constant(tensor) else ():
            if values.numel() != tensor.numel() or values.device != tensor.device:
                continue
            other = numbers_of(
                values.to(tensor.dtype) if number_format(tensor.dtype).is_arithmetic else values
            )
            if (
                own.equal(other)
                or (not reference.rearranges and own.sort().values.equal(other.sort().values))
                or (not reference.rescales and is_rescaled(tensor, values))
            ):
                return replace(origin, is_copy=True)
        return Origin(by_kernel=True, line=self.launched_at)

    def _as_made_by_torch(self, output: torch.Tensor) -> Origin | None:
        for values, origin in self._values:
            is_torchs = origin.by_torch and not origin.by_kernel and values.numel() == output.numel()
            if is_torchs and is_nearly(output, values):
                return origin
        return None


def _allocated(tensor: torch.Tensor) -> int:
    first, end = legal_extent(tensor)
    return end - first


def _may_point(argument: object) -> bool:
    """Whether a launch could reach other tensors through it."""
    if isinstance(argument, torch.Tensor):
        is_wide = argument.dtype in (torch.int64, torch.uint64) and argument.numel() > 0
        return is_wide and bool(argument.view(torch.int64).max() >= LEAST_POINTER)
    return isinstance(argument, bytes) or (isinstance(argument, int) and argument >= LEAST_POINTER)
