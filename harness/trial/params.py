"""Refuses a dimension or param that nothing takes, once the case's code is imported."""

from harness.calling.calls import kernel_target
from harness.calling.signatures import names_taken
from harness.calling.targets import resolve
from harness.case.schema import BareCuda, BareTriton, Built, Call, Case, Init
from harness.casefile.uses import dimensions, names_in_expressions
from harness.errors import UsageError

_last_checked: list[Case] = []  # a worker runs a case's points one after another


def check_params_are_taken(case: Case) -> None:
    if not any(checked is case for checked in _last_checked):
        _check(case)
        _last_checked[:] = [case]


def _check(case: Case) -> None:
    unused = {*dimensions(case), *case.params} - names_in_expressions(case)
    for target in _functions(case):
        if not unused or (taken := names_taken(resolve(target))) is None:
            return
        unused -= taken
    calls = [call for call in (case, case.same_as, case.backward) if isinstance(call, Call)]
    # What these take is not known until they are built or compiled.
    if any(isinstance(call.kernel, Built | BareCuda | BareTriton) and call.args is None for call in calls):
        return
    if unused:
        name = min(unused)
        kind = "param" if name in case.params else "dimension"
        raise UsageError(
            f"nothing takes the {kind} `{name}`: no function names it, and no expression uses it"
        )


def _functions(case: Case) -> list[str]:
    calls = [call for call in (case, case.same_as, case.backward) if isinstance(call, Call)]
    outputs = [spec for call in calls for _, spec in filter(None, call.outputs)]
    inits = [*case.inputs.values(), *outputs, *(spec.upstream for spec in outputs)]
    return [
        *filter(None, (case.reference, case.host_reference, case.setup, case.canonicalize)),
        *(
            kernel_target(call)
            for call in calls
            if isinstance(call.kernel, Built) or (isinstance(call.kernel, str) and call.args is None)
        ),
        *(spec.init for spec in inits if isinstance(spec, Init) and ":" in (spec.init or "")),
    ]
