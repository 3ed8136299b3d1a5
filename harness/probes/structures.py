"""Moves of inputs that know their structure. Each varies it, and keeps it valid."""

from collections.abc import Iterator

from harness.case.changes import EditValues, InputChange, Move, OtherInit, Place, Sentinels, SetLength
from harness.case.inits import (
    Distinct,
    FromFunction,
    Init,
    Integers,
    LogSigmoid,
    LogUniform,
    Mask,
    Ragged,
    RandInt,
    Softmax,
)
from harness.case.point import Point
from harness.probes.base_run import BaseRun

TILES = (16, 32, 64, 128)
COVERED_LENGTHS = (0, 1, 17, 33)
PLACES: tuple[Place, ...] = ("first", "last", "middle")
REDRAWS = 8

Detailed = Iterator[tuple[str, InputChange]]  # each change, with what follows the input's name in its move's


def length_move(name: str, place: Place, length: int, **keys: int) -> Move:
    change = SetLength(tensor=name, place=place, length=length)
    hides = place == "all" and length < 2
    return Move(
        name=f"lengths:{name}.{place}={length}",
        factor=f"lengths:{name}",
        may_hide=hides,
        changes=(change,),
        **keys,
    )


def length_moves(base: BaseRun) -> Iterator[Move]:
    own = [*base.constants.thresholds, *base.constants.tiles]
    ranks = {tile + side: 2 + (side < 0) for tile in TILES for side in (1, 0, -1)}
    ranks |= {tile + side: 1 + (side < 0) for tile in own for side in (1, 0, -1)}
    ranks |= {0: 0, 1: 0, 17: 1, 33: 1}
    for name, spec in base.point.present_inputs.items():
        if not isinstance(spec.init, Ragged):
            continue
        split = spec.init.split(base.point.number, base.point.sizes(spec.shape))
        if not (split.parts and (possible := split.possible_lengths())):
            continue
        for length, rank in ({possible[0]: 1, possible[-1]: 1} | ranks).items():
            if length in possible and (base.thorough or length in (1, 33)):
                for place in PLACES[: split.parts]:
                    weight = 2 * (length in COVERED_LENGTHS and place != "middle")
                    yield length_move(name, place, length, rank=rank, weight=weight)
        equal = (possible[0], possible[-1]) if split.total is None else (split.total // split.parts,)
        yield from (length_move(name, "all", length) for length in equal if base.thorough)


def index_moves(base: BaseRun) -> Iterator[Move]:
    for name, spec in base.point.present_inputs.items():
        changes = list(_index_changes(name, spec.init, base.point)) if name in base.shapes else []
        if spec.sentinel is not None:
            shares = {"no-sentinels": 0, "all-sentinels": 1}
            changes += [(detail, Sentinels(tensor=name, share=share)) for detail, share in shares.items()]
        for detail, change in changes:
            move = _structural(f"indices:{name}={detail}", change, rank=1 - base.thorough)
            fits_any_size = not (isinstance(spec.init, Distinct) and detail == "highest")
            yield move if fits_any_size else move.replaced(factor="")


def _index_changes(name: str, init: Init, point: Point) -> Detailed:
    if isinstance(init, RandInt):
        yield "repeated", EditValues(tensor=name, edit="repeat", amount=2)
    if isinstance(init, Integers):
        low, high = init.bounds()  # as written, so that they follow the sizes
        yield "lowest", OtherInit(tensor=name, init=init.replaced(high=f"({low}) + 1"))
        yield "highest", OtherInit(tensor=name, init=init.replaced(low=f"({high}) - 1", high=high))
    if isinstance(init, Distinct):
        yield "ascending", EditValues(tensor=name, edit="ascending", amount=0)
        shape = point.sizes(point.case.inputs[name].shape)
        if 0 < (count := init.count(shape)) < len(init.indices(point.number, shape)):
            yield "lowest", OtherInit(tensor=name, init=init.replaced(high=None))
            yield "highest", OtherInit(tensor=name, init=init.replaced(low=f"({init.high}) - {count}"))


def structured_value_moves(base: BaseRun) -> Iterator[Move]:
    for name, spec in base.point.present_inputs.items():
        for detail, change in _value_changes(name, spec.init, base.point):
            yield _structural(f"values:{name}={detail}", change, rank=1)


def _value_changes(name: str, init: Init, point: Point) -> Detailed:
    def drawn(**keys: object) -> OtherInit:
        return OtherInit(tensor=name, init=init.replaced(**keys))

    match init:
        case LogSigmoid():
            yield "no-decay", drawn(mean=20, std=1)
            yield "fast-decay", drawn(mean=-8, std=1)
            yield "mixed-decay", drawn(mean=0, std=8)
        case LogUniform():
            low, high = init.bounds(point.number)
            yield "lowest", drawn(low=low, high=min(2 * low, high))
            yield "highest", drawn(low=max(high / 2, low), high=high)
        case Softmax():
            yield "peaked", drawn(std=20)
            yield "flat", drawn(std=0.001)
        case Mask():
            yield "empty-rows", EditValues(tensor=name, edit="zero-rows", amount=0)
            yield "full-rows", EditValues(tensor=name, edit="full-rows", amount=0)
            yield "empty", drawn(fraction=0)
            yield "full", drawn(fraction=1)


def _structural(name: str, change: InputChange, rank: int) -> Move:
    return Move(
        name=name, rank=rank, factor=f"draw:{change.tensor}", weight=1, may_hide=True, changes=(change,)
    )


def redraw_moves(base: BaseRun) -> Iterator[Move]:
    """Yields the declared point with other seeds: the only way to vary what a case's own function draws."""
    case = base.point.case
    if base.thorough and (
        case.setup or any(isinstance(spec.init, FromFunction) for spec in case.inputs.values())
    ):
        yield from (Move(name=f"draw:{index}", rank=1 + (index > 2)) for index in range(1, REDRAWS + 1))
