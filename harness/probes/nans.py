"""Moves that put NaN where it must not reach the result, or where it must."""

from collections.abc import Iterator

from harness.calling.signatures import names_taken
from harness.calling.targets import resolve
from harness.case.changes import Move, PlantNan, PoisonUnread
from harness.case.inits import FromFunction, Ragged
from harness.probes.base_run import BaseRun
from harness.reference.unread import drawn_floats


def nan_moves(base: BaseRun) -> Iterator[Move]:
    point, case = base.point, base.point.case
    sample = base.reference.at(base.reference.modest)
    if not case.reference or case.host_reference or case.random or not sample or sample.work.is_random:
        return
    floats = [name for name in drawn_floats(point) if name in base.shapes.keys() - base.made_by_setup]
    # Other lengths or sentinels may leave unread what the declared draw happens to cover.
    may_skip = any(
        isinstance(spec.init, Ragged) or spec.sentinel is not None for spec in case.inputs.values()
    )
    if floats and (base.partly_read or may_skip):
        poison = PoisonUnread(poisoned=tuple(floats))
        yield Move(name="nan:unread", rank=0, factor="nan", weight=3, changes=(poison,))
    # An approximate kernel may quantise, which has no NaN.
    if not base.thorough or case.approximates or base.around.usual_errors:
        return
    # What a case's own function makes of an input may well have lost the NaN before the kernel sees it.
    functions = [
        case.setup,
        *(spec.init.init for spec in case.inputs.values() if isinstance(spec.init, FromFunction)),
    ]
    taken = [names_taken(resolve(function)) for function in filter(None, functions)]
    for name in floats:
        # A range is a promise that there is no NaN, unless the case asks for this very probe.
        may_be_nan = case.inputs[name].init.is_unbounded or f"nan:{name}" in (case.probes.only or ())
        if may_be_nan and all(names is not None and name not in names for names in taken):
            yield Move(
                name=f"nan:{name}",
                rank=2 - base.is_activation(name),
                changes=(PlantNan(planted_in=name),),
                requires_grad=dict.fromkeys(base.differentiated, False),
            )
