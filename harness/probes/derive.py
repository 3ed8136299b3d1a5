"""Lists the moves around a declared point. A family is a function from its `BaseRun` to moves."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from harness.case.changes import AutotuneConfig, CallMode, Mode, Move
from harness.case.schema import Call
from harness.probes.base_run import BaseRun
from harness.probes.memory import layout_moves, offset_moves
from harness.probes.nans import nan_moves
from harness.probes.neighbourhood import Neighbourhood
from harness.probes.params import param_moves
from harness.probes.sizes import size_moves
from harness.probes.structures import index_moves, length_moves, redraw_moves, structured_value_moves
from harness.probes.values import upstream_moves, value_moves

CONFIGS_FIRST_TRIED = 8


def subset_moves(base: BaseRun) -> Iterator[Move]:
    names = base.differentiated
    if not (names and base.thorough) or isinstance(base.point.case.backward, Call):
        return
    alone = [(name,) for name in names]
    all_but_one = [tuple(other for other in names if other != name) for name in names]
    for subset in dict.fromkeys([(), *alone, *all_but_one]):
        if subset != names:
            yield Move(
                name=f"requires_grad:{'+'.join(subset) or 'none'}",
                rank=1 + (len(subset) > 1),
                factor="requires_grad",
                weight=len(subset) < 2,
                may_hide=True,
                requires_grad={name: name in subset for name in names},
            )


def call_mode_moves(base: BaseRun) -> Iterator[Move]:
    tried: dict[Mode, bool] = {
        "interleaved": True,
        "stream": base.on_gpu,
        "graph": base.on_gpu,
        "masked": base.interpreted,
    }
    for mode in tried:
        if tried[mode] and base.thorough:
            factor = "call" * (mode == "interleaved")
            yield Move(
                name=mode, rank=mode == "masked", factor=factor, weight=1, changes=(CallMode(mode=mode),)
            )


def autotune_moves(base: BaseRun) -> Iterator[Move]:
    for index in range(base.autotune_configs if base.autotune_configs > 1 else 0):
        is_early = index < CONFIGS_FIRST_TRIED
        yield Move(
            name=f"autotune:{index}",
            rank=(1 if base.thorough else 2) if is_early else 3,
            factor="autotune",
            weight=2 * is_early,
            changes=(AutotuneConfig(index=index),),
        )


FAMILIES: tuple[Callable[[BaseRun], Iterator[Move]], ...] = (
    param_moves,
    size_moves,
    layout_moves,
    value_moves,
    structured_value_moves,
    index_moves,
    length_moves,
    nan_moves,
    redraw_moves,
    upstream_moves,
    subset_moves,
    offset_moves,
    call_mode_moves,
    autotune_moves,
)


def neighbourhood_of(base: BaseRun) -> Neighbourhood:
    moves: dict[str, Move] = {}
    for move in (move for family in FAMILIES for move in family(base)):
        first = moves.setdefault(move.name, move)
        if move.factor and move.weight > first.weight:
            moves[move.name] = first.replaced(weight=move.weight)
    return replace(base.around, moves=list(moves.values()))
