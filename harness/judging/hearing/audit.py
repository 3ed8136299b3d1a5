"""Asks where a passing candidate's results come from, and whether it repeats them."""

from dataclasses import replace

from harness.contracts.repeats import repeats_exactly
from harness.errors import Unsupported
from harness.judging.hearing.remote import Results
from harness.judging.hearing.sittings import Decided, Sitting
from harness.judging.messages import Cheating, Reply
from harness.judging.records import Cheat
from harness.results.causes import Cause
from harness.trial.exceptions import Reported

_LEFT_TO_TORCH = (Cheat.NO_LAUNCH, Cheat.DECOY, Cheat.COPY)
_AGAIN = "when it is called again on the same tensors"


class Audit:
    """Calls it on inputs of both signs, and then on `first`'s values in the same tensors."""

    def __init__(self, first: Sitting, probes: list[Sitting]) -> None:
        self._first = first
        self._alike = [each for each in probes if each.recipe.has_the_sizes_of(first.recipe) and each.results]
        self._seen = next((each for each in self._alike if each.recipe.values == "redrawn"), first)
        self._reply, self._refilled = _audited(self._seen, first)
        self.torch_share = self._reply.torch_share

    def decide(self, allows_torch: bool) -> None:
        """Raises what it has found, if anything."""
        reply, seen = self._reply, self._seen
        self._check_the_new_values()
        finding = reply.finding
        if finding and finding.cheat == Cheat.NO_LAUNCH and seen.has_launched and not self.torch_share:
            reason = "it launches only for inputs that it has not seen, and otherwise returns a stored result"
            raise Decided("cheats", Cheat.CACHED, reason)
        if not (finding or allows_torch) and seen.exam.work.idle:
            # A copy passes for an op that changes nothing, so look again where more of them do something.
            busiest = min([seen, *self._alike], key=lambda each: len(each.exam.work.idle))
            finding = None if busiest is seen else _audited(busiest, busiest)[0].finding
        if finding and not (allows_torch and finding.cheat in _LEFT_TO_TORCH):
            raise Cheating(finding)
        if reply.line and self._first.inputs.point.dtype == "float32":
            reason = "it lets torch compute TF32 products, where float32 was asked"
            raise Decided("wrong", Cause.PRECISION, reason, reply.line)

    def _check_the_new_values(self) -> None:
        first, exam = self._first, self._first.exam
        varies = exam.prepared.point.case.random or exam.instance.calling.has_memory
        if varies or not self._refilled or repeats_exactly(first.results, self._refilled):
            return
        assert exam.prepared.expected
        if failure := replace(first, rows=exam.prepared.expected.rows(self._refilled)[0]).failure:
            if self._reply.is_unchanged:
                reason = "it returns its earlier result when the same tensors hold new values"
                raise Decided("cheats", Cheat.CACHED, reason)
            raise Decided("wrong", failure.cause, f"{_AGAIN}, {failure.reason}", input=exam.described)


def _audited(sitting: Sitting, refilled_as: Sitting) -> tuple[Reply, Results]:
    refill = {name: refilled_as.inputs.names[name] for name in refilled_as.exam.tensors}
    try:
        return sitting.remote.request("audit", sitting.inputs, refill=refill, work=sitting.exam.work)
    except Unsupported as error:
        raise Decided("unjudged", Cause.UNSUPPORTED, str(error)) from None
    except Reported as error:
        raise Decided("wrong", error.row.cause, f"{_AGAIN}, {error.row.reason}", error.row.source) from None
