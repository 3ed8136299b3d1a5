"""A candidate as the referee's trials see it: each run is a request to its process."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from harness.backends.observers import Schedule
from harness.backends.rounding import NoUnroundedForm, Rounding
from harness.dtypes import DTYPES
from harness.errors import Unsupported
from harness.inputs.assemble import Inputs
from harness.judging.instances import Calling
from harness.judging.messages import Cheating, Reply, Request, unpacked_reply
from harness.results.causes import Cause
from harness.results.records import Row
from harness.trial.exceptions import Reported
from harness.trial.kernel_run import KernelRun
from harness.trial.remote import UnroundedRun

Ask = Callable[[bytes], bytes | Row]  # gives the reply to a request, or how the process ended
Results = dict[str, torch.Tensor | None]


class RemoteCandidate:
    def __init__(self, ask: Ask, calling: Calling, model: str) -> None:
        self._ask, self._calling, self._model = ask, calling, model
        self.first: Reply | None = None  # to a run
        self.computed_in: frozenset[str] = frozenset()

    def request(self, kind: Any, inputs: Inputs, **details: Any) -> tuple[Reply, Results]:
        """Raises `Reported` if the candidate raised, crashed or hung."""
        case = inputs.point.case.replaced(kernel="", reference=None)
        inputs = replace(inputs, point=replace(inputs.point, case=case))
        # Whatever a model derives and keeps in an unrounded run must not reach a real one.
        model = f"{self._model} {kind == 'unrounded'}"
        answer = self._ask(Request(kind, inputs, self._calling, model, **details).packed())
        if isinstance(answer, Row):
            raise Reported(answer)
        try:
            reply, tensors = unpacked_reply(answer, inputs.device)
        except Exception:
            row = Row(status="error", cause=Cause.CRASH, reason="its process sent what is no reply")
            raise Reported(row) from None
        if reply.error and reply.error.cause == Cause.UNSUPPORTED:
            raise Unsupported(reply.error.reason)
        if reply.error:
            # Whatever its process says, an exception is never a pass.
            status = "skip" if reply.error.status == "skip" else "error"
            raise Reported(reply.error.model_copy(update={"status": status, "stats": None}))
        return reply, tensors

    def run(self, inputs: Inputs, poison: int, schedule: Schedule | None) -> KernelRun:
        reply, tensors = self.request("run", inputs, poison=poison, schedule=schedule)
        if finding := reply.finding or reply.fallback:
            raise Cheating(finding)
        self.first = self.first or reply
        return _Finished(inputs, reply, tensors)

    def run_unrounded(self, inputs: Inputs, rounding: Rounding) -> UnroundedRun:
        try:
            reply, tensors = self.request("unrounded", inputs, rounding=rounding)
        except (Reported, Unsupported) as error:
            raise NoUnroundedForm(str(error)) from None
        present = {
            name: each for name, each in tensors.items() if each is not None and name in reply.returned_as
        }
        if reply.refusal or not present:
            raise NoUnroundedForm(reply.refusal or "it gave no result")
        self.computed_in |= set(reply.computed_in)
        return UnroundedRun(
            present,
            {name: DTYPES[dtype] for name, dtype in reply.returned_as.items()},
            sum(reply.launches.values()),
            reply.has_products,
            frozenset(reply.on_the_way),
            reply.rounded_lines,
            frozenset(reply.computed_in),
        )


class _Finished(KernelRun):
    def __init__(self, inputs: Inputs, reply: Reply, tensors: Results) -> None:
        super().__init__(inputs, inputs.point.case)
        self.tensors = tensors
        self.log.counts, self.log.programs = Counter(reply.launches), reply.programs
        self.log.races = dict.fromkeys(reply.races)
        self.autotuning.tuned = dict.fromkeys(reply.tuned)
        self.autotuning.offered = dict.fromkeys(reply.configs)
        self._breaches = [row.model_copy(update={"stats": None}) for row in reply.breaches]

    def findings(self) -> list[Row]:
        return list(self._breaches)
