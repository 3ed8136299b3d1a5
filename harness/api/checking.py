"""`harness.check`: one line in place of a hand-written comparison, forward and backward."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from harness.api.arguments import Arguments
from harness.api.describe import described, name_of
from harness.api.domains import domain_moves, stated_domains
from harness.api.verdicts import Checked
from harness.backends import triton
from harness.calling.exits import exits_caught
from harness.calling.isolation import isolated
from harness.calling.signatures import parameters_of
from harness.case.changes import Move
from harness.case.expression import Names
from harness.dtypes import number_format
from harness.errors import Exit, HarnessFault, UsageError
from harness.inputs.seeding import python_generators_kept
from harness.probes.neighbourhood import Probing
from harness.results.causes import Cause
from harness.results.records import FAILING
from harness.session.driving import replies_to
from harness.trial.probing import derived_points
from harness.trial.refill import cached_result_rows
from harness.trial.trial import Trial
from harness.workers.options import checked_options
from harness.workers.tasks import Task, TaskReply

_RAISED: dict[Exit, type[Exception]] = {Exit.USAGE: UsageError, Exit.INTERNAL: HarnessFault}
_ALL_DIFFERENTIATED = (
    "No tensor requires grad, so every float's gradient was checked. To choose, set `requires_grad` on "
    "some, or pass backward=False."
)
# A check switches torch's default dtype and RNG state, which threads share.
_one_at_a_time = threading.RLock()


def check(
    kernel: Any,
    reference: Any,
    /,
    *args: Any,
    tolerances: Sequence[Mapping[str, Any]] | Mapping[str, Any] | None = None,
    probe: bool | str | Sequence[str] | Mapping[str, Sequence[str]] = False,
    domains: Mapping[str, Any] | None = None,
    must_launch: bool | None = None,
    mutates: str | Sequence[str] | None = None,
    arithmetic: str | None = None,
    approximates: Mapping[str, Any] | None = None,
    random: bool | None = None,
    pose: bool | None = None,
    backward: bool | None = None,
    outputs: Sequence[str | None] | Mapping[str, Any] | None = None,
    strict: bool = False,
    seed: int | None = None,
    unrounded: str = "auto",
    kwargs: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Checked:
    """Compares `kernel(*args, **keywords)` with `reference`, run eagerly and in float64.

    With None for the reference, the kernel is held to itself, and its forward maths is not checked.
    Raises AssertionError with the table, unless something was compared and all of it held. The options
    mean what the same keys do in a case file; `probe` takes what `probes` does, and `seed` is for the
    upstream gradients and the generators. `kwargs` holds the kernel's own arguments that have these names.
    """
    __tracebackhide__ = True
    keywords |= kwargs or {}
    keys: dict[str, Any] = {
        "tolerances": tolerances,
        "mutates": mutates,
        "arithmetic": arithmetic,
        "outputs": outputs,
    }
    keys |= {"approximates": approximates, "random": random, "pose": pose, "must_launch": must_launch}
    options = {**keys, "backward": backward, "seed": seed, "probe": probe or None, "strict": strict or None}
    options["unrounded"] = None if checked_options(unrounded=unrounded).unrounded == "auto" else unrounded
    options["domains"] = domains
    _refuse_bad_call(kernel, reference, len(args), keywords, options)
    probes = _without_unasked_graph(probe) if probe else False
    arguments = Arguments(kernel, reference, args, keywords, taken=_output_names(outputs))
    guessed = backward is not False and not any(arguments.tensors[n].requires_grad for n in arguments.passed)

    stated, of_params = stated_domains({} if domains is None else domains, arguments)
    keys |= {"probes": probes, "domains": of_params if probe and of_params else None}

    def attempt(differentiated: list[str]) -> tuple[Checked, BaseException | None]:
        point = described(arguments, differentiated, keys, seed or 0, stated)
        tables = set(arguments.passed).difference(differentiated or arguments.passed)
        worker = _CallerWorker(arguments, domain_moves(arguments, stated, tables))
        task = Task(point, 0, probing=Probing() if probe else None, unrounded=unrounded != "off")
        replies = replies_to([task], [worker])
        return Checked([reply.result for _, reply in replies if reply.result], strict), worker.error

    with _one_at_a_time, python_generators_kept(), leaving_no_trace(arguments.device):
        checked, error = attempt([] if backward is False else _differentiated(arguments, guessed))
        if guessed and backward is None and error and checked.results[0].rows[-1].cause == Cause.REFERENCE:
            checked, error = attempt([])  # the reference may be one that autograd cannot follow
    if checked.exit_status == Exit.OK:
        checked.warn(stacklevel=2)
        return checked
    lacks_gradient = any(row.cause == Cause.MISSING_GRADIENT for row in checked.results[0].rows)
    advice = f"\n{_ALL_DIFFERENTIATED}" if guessed and lacks_gradient else ""
    raise _RAISED.get(checked.exit_status, AssertionError)(checked.failure + advice) from error


def _refuse_bad_call(kernel: Any, reference: Any, positions: int, keywords: Names, options: Names) -> None:
    for role, function in (("kernel", kernel), ("reference", reference)):
        if function is None and role == "reference":
            continue
        if not callable(function):
            raise UsageError(f"harness.check: the {role} must be callable, not a {type(function).__name__}")
        for parameter in (parameters_of(function) or ())[positions:]:
            name = parameter.name
            if options.get(name) is not None and name not in keywords:
                raise UsageError(
                    f"`{name}` is an option of harness.check, and an argument of {name_of(function)} too; "
                    f"give the argument its value with kwargs={{{name!r}: ...}}"
                )
    if options["seed"] is not None and not (isinstance(options["seed"], int) and options["seed"] >= 0):
        raise UsageError(f"harness.check: `seed` is a whole number, 0 or more, not {options['seed']!r}")


def _without_unasked_graph(probe: Any) -> Any:
    """Returns the choice of probes less `graph`, unless named: a failed capture breaks the allocator."""
    choice = {} if probe is True else probe
    if not isinstance(choice, Mapping) or choice.get("only") is not None:
        return choice
    skipped = choice.get("skip") or []
    return {**choice, "skip": [*(skipped if isinstance(skipped, list | tuple | set) else [skipped]), "graph"]}


def _output_names(outputs: Any) -> set[str]:
    """Returns the outputs' names that no input may take. A result in place may share its input's."""
    if isinstance(outputs, Mapping):
        return {name for name, spec in outputs.items() if not (isinstance(spec, Mapping) and "from" in spec)}
    return {name for name in outputs or () if isinstance(name, str)}


def _differentiated(arguments: Arguments, every_float: bool) -> list[str]:
    tensors = arguments.tensors
    floats = [name for name in arguments.passed if number_format(tensors[name].dtype).is_arithmetic]
    # Beside floats, a complex tensor is usually a table of rotations.
    floats = floats or [name for name in arguments.passed if tensors[name].is_complex()]
    return [name for name in tensors if tensors[name].requires_grad or (every_float and name in floats)]


@contextmanager
def leaving_no_trace(device: torch.device) -> Iterator[None]:
    on_gpu = device.type == "cuda"
    triton.prepare("cuda" if on_gpu else "cpu")
    with (
        torch.cuda.device(device) if on_gpu else nullcontext(),
        torch.random.fork_rng([device] if on_gpu else [], device_type="cuda"),
        torch.inference_mode(False),
        exits_caught(),
        isolated(),
    ):
        yield


class _CallerWorker:
    """Runs trials in the caller's process, on its tensors. `error` is the first exception that failed one."""

    place, memory_bytes = "this process", 0

    def __init__(self, arguments: Arguments, moves: Iterable[Move]) -> None:
        self._moves = moves
        self.error: BaseException | None = None
        self._device = arguments.device
        self._samples = {
            name: tensor.detach().resolve_neg().resolve_conj() for name, tensor in arguments.tensors.items()
        }

    def execute(self, task: Task) -> TaskReply:
        if self.error and self._device.type == "cuda":
            return TaskReply(None)  # the context may be lost, and no fresh one can be had in this process
        trial = Trial(task.point, self._device, samples=self._samples, unrounded=task.unrounded)
        result = trial.result()
        if result.status in FAILING:
            self.error = self.error or trial.error
        derived = derived_points(trial, result, further=self._moves) if task.probing else []
        if not (task.point.probe or trial.error or result.status in FAILING):
            result.rows += cached_result_rows(trial, is_thorough=bool(task.probing))
        return TaskReply(result, [] if result.status in FAILING else derived)

    def release(self) -> None:
        pass
