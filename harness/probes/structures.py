"""Probes of inputs that know their structure. Each varies it, and keeps it valid."""

from collections.abc import Iterator

from harness.case.changes import EditValues, InputChange, OtherInit, Place, Sentinels, SetLength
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
LENGTHS_IN_OTHER_DTYPES = (1, 33)
REDRAWS = 8

Detailed = Iterator[tuple[str, InputChange]]  # each change, with what follows the input's name in its probe's


def length_probes(base: BaseRun) -> Iterator[Point]:
    edges = [0, 1, *(tile + side for tile in TILES for side in (1, 0, -1))]
    for name, spec in base.point.present_inputs.items():
        if not isinstance(spec.init, Ragged):
            continue
        split = spec.init.split(base.point.number, base.point.sizes(spec.shape))
        if not (split.parts and (possible := split.possible_lengths())):
            continue
        places: list[Place] = ["first", "last", "middle"]
        for length in dict.fromkeys([*edges, possible[0], possible[-1]]):
            if length in possible and (base.thorough or length in LENGTHS_IN_OTHER_DTYPES):
                for place in places[: split.parts]:
                    change = SetLength(tensor=name, place=place, length=length)
                    yield base.derive(f"lengths:{name}.{place}={length}", change)
        if base.thorough:
            for length in (
                (possible[0], possible[-1]) if split.total is None else [split.total // split.parts]
            ):
                change = SetLength(tensor=name, place="all", length=length)
                yield base.derive(f"lengths:{name}.all={length}", change)


def index_probes(base: BaseRun) -> Iterator[Point]:
    for name, spec in base.point.present_inputs.items():
        changes = list(_index_changes(name, spec.init, base.point)) if name in base.shapes else []
        if spec.sentinel is not None:
            shares = {"no-sentinels": 0, "all-sentinels": 1}
            changes += [(detail, Sentinels(tensor=name, share=share)) for detail, share in shares.items()]
        yield from (base.derive(f"indices:{name}={detail}", change) for detail, change in changes)


def _index_changes(name: str, init: Init, point: Point) -> Detailed:
    if isinstance(init, RandInt):
        yield "repeated", EditValues(tensor=name, edit="repeat", amount=2)
    if isinstance(init, Integers):
        low, high = init.bounds(point.number)
        yield "lowest", EditValues(tensor=name, edit="fill", amount=low)
        yield "highest", EditValues(tensor=name, edit="fill", amount=high - 1)
    if isinstance(init, Distinct):
        yield "ascending", EditValues(tensor=name, edit="ascending", amount=0)
        shape = point.sizes(point.case.inputs[name].shape)
        indices, count = init.indices(point.number, shape), init.count(shape)
        if 0 < count < len(indices):
            yield "lowest", OtherInit(tensor=name, init=init.replaced(high=None))
            yield "highest", OtherInit(tensor=name, init=init.replaced(low=indices.stop - count))


def structured_value_probes(base: BaseRun) -> Iterator[Point]:
    for name, spec in base.point.present_inputs.items():
        for detail, change in _value_changes(name, spec.init, base.point):
            yield base.derive(f"values:{name}={detail}", change)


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


def redraw_probes(base: BaseRun) -> Iterator[Point]:
    """Yields the declared point with other seeds: the only way to vary what a case's own function draws."""
    case = base.point.case
    if base.thorough and (
        case.setup or any(isinstance(spec.init, FromFunction) for spec in case.inputs.values())
    ):
        yield from (base.derive(f"draw:{index}") for index in range(1, REDRAWS + 1))
