"""The failure that a script is written from, and the last lines of the script, which check for it."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

import torch

from harness.case.point import Point
from harness.case.roles import Role, is_gradient
from harness.case.schema import Case
from harness.codes import as_numbers
from harness.inputs.assemble import Inputs
from harness.measure import ulp
from harness.reference.references import Tensors
from harness.results.causes import Cause
from harness.results.records import Row
from harness.shrink.files import WRONG
from harness.trial.expected import Expected
from harness.trial.trial import Trial
from harness.verdict.bound import weight

NOISE_MARGIN = 32  # in standard deviations of the noisiest element; sound kernels come near it

POISON = """\
# Fresh memory now holds NaN, so an element that is never written shows.
torch.use_deterministic_algorithms(True, warn_only=True)"""

ADDRESS_CHECK = f'''\
# Triton's interpreter, made to check each address against the tensors of its launch.
extents, to_host = [], interpreter.GridExecutor._init_args_hst


def note_extents(*launch):
    args, kwargs = to_host(*launch)
    storages = [arg.untyped_storage() for arg in (*args, *kwargs.values()) if torch.is_tensor(arg)]
    extents[:] = [range(memory.data_ptr(), memory.data_ptr() + memory.nbytes()) for memory in storages]
    return args, kwargs


def checked(access, mask_at):
    def call(builder, pointers, *rest):
        for address in pointers.data[rest[mask_at].data.astype(bool)].tolist():
            if not any(address in extent for extent in extents):
                raise IndexError("{WRONG} an address lies outside every tensor")
        return access(builder, pointers, *rest)

    return call


builder = interpreter.InterpreterBuilder
interpreter.GridExecutor._init_args_hst = note_extents
builder.create_masked_load = checked(builder.create_masked_load, 0)
builder.create_masked_store = checked(builder.create_masked_store, 1)'''

AUTOTUNE_CHOICE = """\
# An autotuned kernel runs its config number {index}, with no benchmarking.
prune_configs = Autotuner.prune_configs
Autotuner.prune_configs = lambda *call: [(configs := prune_configs(*call))[{index} % len(configs)]]
Autotuner._bench = lambda *args, **kwargs: [0.0]"""

RETURNS = """\
run_kernel()
if device == "cuda":
    torch.cuda.synchronize()"""


@dataclass(frozen=True)
class Failure:
    row: Row
    inputs: Inputs
    upstream: Tensors
    may_run: bool
    trial: Trial | None = None  # None where the kernel does not return

    @property
    def case(self) -> Case:
        return self.inputs.point.case

    @property
    def point(self) -> Point:
        return self.inputs.point

    @property
    def expected(self) -> Expected | None:
        return self.trial.expected if self.trial else None

    @property
    def needs_backward(self) -> bool:
        """Whether the script must run the backward pass. An output's value is settled before it."""
        is_of_an_output = bool(self.row.against) and not is_gradient(self.row.tensor)
        return bool(self.upstream) and not is_of_an_output

    @property
    def tensors(self) -> Tensors:
        given = {name: value for name, value in self.inputs.names.items() if isinstance(value, torch.Tensor)}
        upstream = self.upstream if self.needs_backward else {}
        return given | {Role.UPSTREAM.name_for(name): gradient for name, gradient in upstream.items()}


@dataclass(frozen=True)
class Tolerance:
    atol: float = 0.0
    rtol: float = 0.0
    mismatches: int = 0
    rel_rms: float | None = None  # in place of the others


def tolerance_for(failure: Failure) -> Tolerance:
    """The declared tier that broke, or else a limit between rounding and the error that was seen."""
    row, expected = failure.row, failure.expected
    tier = next((tier for tier in row.tiers if not tier.holds), None)
    if tier and tier.kind == "max_rel_rms":
        return Tolerance(rel_rms=tier.limit)
    if tier and tier.kind == "mismatch" and tier.combine == "sum" and row.stats and not row.stats.nonfinite:
        allowed = max(math.ceil(round(row.stats.elements * tier.limit, 6)) - 1, 0)
        return Tolerance(tier.atol or 0, tier.rtol or 0, allowed)
    is_exact = (tier and tier.kind == "exact") or (row.cause == Cause.RACE and failure.case.deterministic)
    if is_exact or row.stats is None or expected is None or row.against == "same_as":
        return Tolerance()
    half_the_error = math.inf if row.stats.nonfinite or not row.stats.max_abs else row.stats.max_abs / 2
    if any(tier.kind != "auto" for tier in row.tiers):
        return Tolerance(_two_digits(half_the_error))
    truth = expected.float64[row.tensor].nan_to_num(0, 0, 0)
    dtype = as_numbers(expected.eager.get(row.tensor, truth)).dtype
    variance = expected.noise.variance(row.tensor) + (ulp(truth, dtype) * weight(dtype)).square() / 12
    rounding = NOISE_MARGIN * math.sqrt(variance.nan_to_num(0, 0, 0).max().item())
    return Tolerance(_two_digits(min(half_the_error, rounding)))


def comparison(name: str, tolerance: Tolerance) -> str:
    """Returns the source that compares `got` with `expected`."""
    label = repr(name)[1:-1]
    if tolerance.rel_rms is not None:
        return f"""\
error = ((got.double() - expected.double()).norm() / expected.double().norm()).item()
if not error <= {tolerance.rel_rms:.3g}:
    sys.exit(f"{WRONG} {label} has a relative RMS error of {{error:.3g}}")"""
    limits = f"rtol={tolerance.rtol:g}, atol={tolerance.atol:g}"
    return f"""\
wrong = ~torch.isclose(got.double(), expected.double(), {limits}, equal_nan=True)
if wrong.sum() > {tolerance.mismatches}:
    for index in map(tuple, wrong.nonzero()[:8].tolist()):
        print(f"{label}{{list(index)}} is {{got[index].item()}}, not {{expected[index].item()}}")
    sys.exit(f"{WRONG} {{wrong.sum()}} of {{wrong.numel()}} elements of {label}")"""


def property_check(failure: Failure) -> str | None:
    """Returns the source that checks a result's presence, shape or dtype; None if its values are at fault."""
    row, expected = failure.row, failure.expected
    if row.cause in (Cause.MISSING_GRADIENT, Cause.MISSING_OUTPUT):
        return f'if got is None:\n    sys.exit("{WRONG} there is no {row.tensor}")'
    if row.cause not in (Cause.SHAPE, Cause.DTYPE) or expected is None:
        return None
    like = expected.eager.get(row.tensor, expected.float64[row.tensor])
    wanted = tuple(like.shape) if row.cause == Cause.SHAPE else like.dtype
    return (
        f"if got.{row.cause} != {wanted}:\n"
        f'    sys.exit(f"{WRONG} {row.tensor} has the {row.cause} {{got.{row.cause}}}, not {wanted}")'
    )


def _two_digits(value: float) -> float:
    return float(Context(2, ROUND_CEILING).create_decimal(value))
