"""Refuses a dimension or param that nothing takes, once the case's code is imported."""

from weakref import ref

from harness.calling.calls import kernel_target
from harness.calling.signatures import names_taken
from harness.calling.targets import resolve
from harness.case.inits import FromFunction
from harness.case.schema import BareCuda, BareTriton, Built, Case
from harness.case.values import Target
from harness.casefile.uses import dimensions, names_in_expressions
from harness.errors import UsageError

_last_checked: list[ref[Case]] = []  # a worker runs a case's points one after another


def check_params_are_taken(case: Case) -> None:
    if not any(checked() is case for checked in _last_checked):
        _check(case)
        _last_checked[:] = [ref(case)]


def _check(case: Case) -> None:
    unused = {*dimensions(case), *case.params} - names_in_expressions(case)
    for target in _functions(case):
        if not unused or (taken := names_taken(resolve(target))) is None:
            return
        unused -= taken
    # What these take is not known until they are built or compiled.
    if any(
        isinstance(call.kernel, Built | BareCuda | BareTriton) and call.args is None for call in case.calls
    ):
        return
    if unused:
        name = min(unused)
        kind = "param" if name in case.params else "dimension"
        raise UsageError(
            f"nothing takes the {kind} `{name}`: no function names it, and no expression uses it"
        )


def _functions(case: Case) -> list[Target]:
    outputs = [spec for call in case.calls for _, spec in filter(None, call.outputs)]
    inits = [spec.init for spec in case.inputs.values()] + [
        each for spec in outputs for each in (spec.init, spec.upstream)
    ]
    return [
        *case.helpers,
        *(
            kernel_target(call)
            for call in case.calls
            if isinstance(call.kernel, Built) or (isinstance(call.kernel, Target) and call.args is None)
        ),
        *(init.init for init in inits if isinstance(init, FromFunction)),
    ]
