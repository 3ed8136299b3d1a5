"""A candidate's own process. It is sent inputs, and never a reference or a result."""

import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from harness.backends.cuda.extensions.counting import counting_launches
from harness.backends.observers import Access, AutotuneChoice, LaunchLog, Observer, Rescheduling, observing
from harness.backends.rounding import NoUnroundedForm
from harness.backends.storage import flat_storage
from harness.calling.outputs import name_outputs
from harness.calling.pairing import tensors_of
from harness.case.changes import AutotuneConfig
from harness.case.values import Live
from harness.contracts.allocations import AllocationWatch
from harness.contracts.guards import POISONS
from harness.contracts.repeats import repeats_exactly
from harness.errors import SourceLine
from harness.inputs.assemble import Inputs
from harness.inputs.copies import copy_tensors, storage_id
from harness.inputs.seeding import seed_generators
from harness.judging.candidate.conduct import Conduct, refuse_lazy
from harness.judging.candidate.loading import BoundModel, Loaded
from harness.judging.candidate.provenance import Provenance
from harness.judging.instances import Tensors
from harness.judging.messages import Cheating, Finding, Reply, Request, packed_reply
from harness.judging.records import Cheat
from harness.problems.candidates import Candidate
from harness.results.causes import Cause
from harness.results.records import Row, Stage
from harness.trial.exceptions import row_for
from harness.trial.kernel_run import KernelRun, standing_in
from harness.trial.preparation import Prepared, wait_for
from harness.trial.unrounded import run_unrounded
from harness.workers.clock import telling_the_clock
from harness.workers.machine import prepare_device
from harness.workers.worker_loop import settle_in

MOST_PROGRAMS, MOST_STEPS = 1 << 13, 1 << 15  # of one call on a stand-in
Results = Mapping[str, torch.Tensor | None]


class _Audited(NamedTuple):
    finding: Finding | None
    results: Results
    left_to_torch: int  # of the arithmetic


def serve(kind: str, channel: int, log: int) -> None:
    parent = settle_in(kind, channel, log)
    runner = Runner(parent.recv(), prepare_device(kind))
    parent.send_bytes(b"ready")
    with telling_the_clock(parent), suppress(EOFError):
        while True:
            parent.send_bytes(runner.answer(pickle.loads(parent.recv_bytes())))
    os._exit(0)


class Runner:
    def __init__(self, candidate: Candidate, device: torch.device) -> None:
        self._device = device
        self._loaded, self._conduct = Loaded(candidate, device), Conduct(candidate, device)
        self._failed_build: Finding | None = None
        self._stage: Stage = "import"

    def answer(self, request: Request) -> bytes:
        methods = {
            "run": self._run,
            "unrounded": self._unrounded,
            "audit": self._audit,
            "locate": self._locate,
        }
        try:
            function = self._function(request)
            with observing(budget := LaunchLog(MOST_PROGRAMS, MOST_STEPS * (3 if request.refill else 1))):
                reply, tensors = methods[request.kind](request, function)
            wait_for(self._device)
            counts = {"launches": dict(budget.counts), "programs": budget.programs, "effort": budget.effort}
            return packed_reply(reply.model_copy(update=counts), tensors)
        except Cheating as cheating:
            return packed_reply(Reply(finding=cheating.finding), {})
        except NoUnroundedForm as refusal:
            return packed_reply(Reply(refusal=str(refusal)), {})
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            return packed_reply(Reply(error=self._row_for(error, request)), {})

    def _function(self, request: Request) -> Callable[[Tensors], Any]:
        self._stage = "kernel"
        if not self._loaded.is_ready(request.calling, request.model):
            return self._built(request)
        return self._loaded.bound(request.calling, request.model)

    def _built(self, request: Request) -> Callable[[Tensors], Any]:
        self._stage = "import"
        with standing_in(request.inputs.point.case, self._device), self._conduct.watching():
            self._loaded.entry  # noqa: B018 (imports it)
            self._stage = "kernel"
            function = self._loaded.bound(request.calling, request.model)
        self._failed_build = self._conduct.failure or self._failed_build
        # It is torch's default, which a candidate that leaves a convolution to torch has not chosen.
        torch._C._set_cudnn_allow_tf32(False)
        return function

    def _as_a_kernel(self, request: Request, function: Callable[[Tensors], Any]) -> Inputs:
        """Returns the request's inputs, with the candidate as their case's kernel."""
        point = request.inputs.point

        def kernel(*copies: torch.Tensor) -> Any:
            return self._watched(function, dict(zip(point.case.inputs, copies, strict=True)))

        case = point.case.replaced(kernel=Live(kernel, "the candidate"))
        return replace(request.inputs, point=replace(point, case=case))

    def _watched(self, function: Callable[[Tensors], Any], tensors: Tensors) -> Any:
        with self._conduct.watching():
            returned = function(tensors)
        refuse_lazy(returned)
        return returned

    def _run(self, request: Request, function: Callable[[Tensors], Any]) -> tuple[Reply, Results]:
        inputs = self._as_a_kernel(request, function)
        run = KernelRun(inputs, inputs.point.case, request.poison)
        run.log = LaunchLog()  # the budget is kept elsewhere
        with observing(*([Rescheduling(request.schedule)] if request.schedule else [])):
            run.complete({})
        wait_for(self._device)
        reply = Reply(
            breaches=run.findings(),
            races=list(run.log.races),
            tuned=list(run.autotuning.tuned),
            configs=list(map(tuple, run.autotuning.offered)),
            fallback=self._conduct.failure,
        )
        return reply, run.tensors

    def _unrounded(self, request: Request, function: Callable[[Tensors], Any]) -> tuple[Reply, Results]:
        inputs = self._as_a_kernel(request, function)
        prepared = Prepared(inputs, {}, None, lambda stage: None)
        run = run_unrounded(prepared, inputs.point.case, request.rounding, MOST_PROGRAMS)
        reply = Reply(
            returned_as={name: number.name for name, number in run.formats.items()},
            has_products=run.has_products,
            on_the_way=sorted(run.on_the_way),
            rounded_lines=run.rounded_lines,
            computed_in=sorted(run.computed_in),
        )
        return reply, run.tensors

    def _audit(self, request: Request, function: Callable[[Tensors], Any]) -> tuple[Reply, Results]:
        """Calls it twice on the same tensors, as a timer would, and then on new values at their addresses."""
        given = _arguments(request)
        tensors, provenance = copy_tensors(given), Provenance(self._conduct, request.work)

        def called_on(values: Tensors) -> _Audited:
            for name, tensor in tensors.items():
                flat_storage(tensor, torch.uint8).copy_(flat_storage(values[name], torch.uint8))
            outputs = self._followed(request, function, tensors, provenance)
            finding = provenance.fallback or provenance.finding(list(outputs.values()))
            updated = {name: tensors[name] for name in request.inputs.updated}
            results = {name: each.clone() for name, each in (outputs | updated).items()}
            _spoil(outputs, list(tensors.values()))
            return _Audited(finding, results, provenance.work.arithmetic)

        first, again, refilled = map(called_on, (given, given, request.refill))
        if again.finding and again.finding.cheat == Cheat.DECOY and provenance.has_new_numbers:
            again = called_on(given)  # only after other values can a kernel's number be told from a constant
        # On the last values an honest launch may change nothing, as a ReLU's does on positive ones.
        finding = again.finding or (
            refilled.finding if refilled.left_to_torch > again.left_to_torch else None
        )
        if finding and finding.cheat != Cheat.FALLBACK:
            finding = self._failed_build or finding
        reply = Reply(
            finding=finding,
            torch_share=provenance.share,
            is_unchanged=repeats_exactly(first.results, refilled.results),
            computed_in=list(provenance.narrow),
            line=provenance.narrow.get("tf32"),
        )
        return reply, refilled.results

    def _locate(self, request: Request, function: Callable[[Tensors], Any]) -> tuple[Reply, Results]:
        """Finds the line that gave an element of a result its value."""
        tensors = copy_tensors(_arguments(request))
        provenance, stores = Provenance(self._conduct, request.work), _Stores()
        with observing(stores):
            outputs = self._followed(request, function, tensors, provenance)
        name, index = request.element
        line = None
        if (tensor := (tensors | outputs).get(name)) is not None:
            offset = sum(place * stride for place, stride in zip(index, tensor.stride(), strict=False))
            line = stores.line_for(tensor.data_ptr() + offset * tensor.itemsize) or provenance.line_of(tensor)
        finding = provenance.finding(list(outputs.values()))
        reply = Reply(
            line=line or provenance.launched_at,
            finding=finding if finding and finding.cheat == Cheat.STALE_MEMORY else None,
            computed_in=list(provenance.narrow),
            hints=function.hints() if isinstance(function, BoundModel) else [],
        )
        return reply, {}

    def _followed(
        self, request: Request, function: Callable[[Tensors], Any], tensors: Tensors, provenance: Provenance
    ) -> Tensors:
        provenance.begin(tensors.values(), _held(function))
        seed_generators(request.inputs)
        with self._as_in_a_run(request), observing(provenance), provenance:
            returned = self._watched(function, tensors)
        wait_for(self._device)
        named = name_outputs(returned, [], {}, "the candidate")
        return {name: each for name, each in named.items() if each is not None}

    @contextmanager
    def _as_in_a_run(self, request: Request) -> Iterator[None]:
        config = request.inputs.point.change(AutotuneConfig)
        with (
            standing_in(request.inputs.point.case, self._device),
            observing(AutotuneChoice(config.index if config else None)),
            AllocationWatch(POISONS[0]),
            counting_launches(self._device),
        ):
            yield

    def _row_for(self, error: BaseException, request: Request) -> Row:
        if isinstance(error, ModuleNotFoundError) and _is_a_package(error.name or ""):
            reason = f"it needs the package `{error.name}`, which is not installed"
            return Row(status="skip", cause=Cause.UNSUPPORTED, reason=reason)
        row = row_for(error, self._stage, request.inputs.point.probe is not None)
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if self._conduct.is_own(each.filename)
        ]
        source = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        if isinstance(error, SyntaxError):
            source = f"{error.filename}:{error.lineno}"
        # To a case that would be its author's slip, but here it is the candidate's.
        cause = Cause.EXCEPTION if row.cause == Cause.CASE else row.cause
        reason = row.reason.replace("the case's code", "it")
        return row.model_copy(update={"source": row.source or source, "cause": cause, "reason": reason})


class _Stores(Observer):
    watches_accesses = True

    def __init__(self) -> None:
        self._stores: list[Access] = []

    def on_access(self, access: Access) -> None:
        if access.kind != "load" and access.line:
            self._stores.append(access)

    def line_for(self, address: int) -> SourceLine | None:
        """Returns the line of the last store there."""
        for store in reversed(self._stores):
            starts = store.addresses.astype(np.int64)
            if ((starts <= address) & (address < starts + store.itemsize)).any():
                return store.line
        return None


def _arguments(request: Request) -> Tensors:
    return {name: request.inputs.names[name] for name in request.inputs.point.case.inputs}


def _is_a_package(module: str) -> bool:
    """Whether it is installed by itself, as `cuda.tile` is, and is no part of one that is here."""
    return not getattr(sys.modules.get(module.rpartition(".")[0]), "__file__", None)


def _held(function: object) -> list[torch.Tensor]:
    """Returns a model's tensors, less its weights, which are large and which no honest kernel writes."""
    held = tensors_of(function.module).values() if isinstance(function, BoundModel) else ()
    return [
        each for each in held if not isinstance(each, torch.nn.Parameter) and each.layout == torch.strided
    ]


def _spoil(outputs: Tensors, kept: list[torch.Tensor]) -> None:
    """Overwrites the results, as their caller may, so that the next call must write them again."""
    for output in outputs.values():
        if storage_id(output) not in map(storage_id, kept) and output.is_contiguous() and output.numel():
            output.detach().view(-1).view(torch.uint8).fill_(0)
