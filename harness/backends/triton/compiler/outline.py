"""Reads a kernel's TTIR for what its back end might refuse, and for the products that the compiler made."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import triton.language as tl

# The back end takes all of these, on every type that the front end lets through, except as in `_DOUBTFUL`.
_ORDINARY = re.compile(
    r"""(arith|math|scf|cf|ub)\.\w+ | (gpu|ttg)\.barrier | tt\.(
        func|return|assert|print|get_program_id|get_num_programs|make_range|addptr|int_to_ptr|ptr_to_int
        |load|store|atomic_rmw|atomic_cas|splat|unsplat|broadcast|expand_dims|reshape|trans|join|split|gather
        |(reduce|scan)(\.return)?|dot|bitcast|clampf|extern_elementwise|mulhiui|precise_sqrt|precise_divf
    )""",
    re.VERBOSE,
)
_DOUBTFUL = re.compile(
    r"""arith\.divf.*f16\b | tt\.clampf.*f64\b | warp_specialize
    | cacheModifier | cache_modifier\ =\ (?!none) | isVolatile\ =\ true""",
    re.VERBOSE,
)
# Of fp8, it is sure to take moving it about, and casts between it and the common floats.
_ORDINARY_FOR_FP8 = re.compile(
    r"tt\.(func|load|store|addptr|splat|broadcast|expand_dims|reshape|trans|bitcast)|arith\.constant|scf\.\w+"
)
_ORDINARY_CAST = re.compile(
    r"= rtne : \S*f(32|16)>? -> \S*f8E(4M3FN|5M2)\b|: \S*f8E(4M3FN|5M2)>? -> \S*f(32|16)\b"
)
_OPERATION = re.compile(r'^ *(?:%[^=\n]* = )?"?([a-z]+\.[a-z_.]+)(.*)', re.MULTILINE)
_TILE = re.compile(r"tensor<((?:\d+x)+)(?:!tt\.ptr<)?[a-z]+(\d+)")
_LINE = re.compile(r'"([^"]*)":(\d+):\d+')
_LOCATION = re.compile(r"^(#loc\d*) = (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Outline:
    is_ordinary: bool
    largest_tile: int  # in bytes, as are the next two
    loaded: int  # inside loops, where the back end keeps a copy for each stage of its pipeline
    multiplied: int
    stages: int  # the most that a loop asks for itself
    tf32_sums: list[int]  # the lines of each `tl.sum` that became a TF32 product

    def most_shared_memory(self, stages: int) -> int:
        """Returns a bound: any one tile may be changing layout while all the others are held."""
        return max(stages, self.stages) * self.loaded + self.multiplied + 2 * self.largest_tile


def outline_of(ttir: str) -> Outline:
    operations = _OPERATION.findall(ttir)
    products = [rest for name, rest in operations if name == "tt.dot"]
    stages = max(map(int, re.findall(r"tt\.num_stages = (\d+)", ttir)), default=0)
    _, _, from_first_loop = ttir.partition("scf.for") if products or stages else ("", "", "")
    locations = dict(_LOCATION.findall(ttir))
    tf32 = (_resolved(rest, locations) for rest in products if re.search(r"= tf32 : tensor<\w+xf32>", rest))
    sums = _LINE.findall("".join(place for place in tf32 if tl.standard.__file__ in place))
    return Outline(
        is_ordinary=all(_is_ordinary(*operation) for operation in operations) and not _DOUBTFUL.search(ttir),
        largest_tile=max(_tiles(ttir), default=0),
        loaded=sum(sum(_tiles(load)) for load in re.findall(r"tt\.load .*", from_first_loop)),
        multiplied=sum(
            sum(_tiles(rest.partition("->")[0])) * (2 if "x3" in rest else 1) for rest in products
        ),
        stages=stages,
        tf32_sums=sorted({int(number) for file, number in sums if file != tl.standard.__file__}),
    )


def _is_ordinary(name: str, rest: str) -> bool:
    if name == "tt.fp_to_fp":
        return bool(_ORDINARY_CAST.search(rest))
    return bool((_ORDINARY_FOR_FP8 if "f8E" in rest else _ORDINARY).fullmatch(name))


def _tiles(text: str) -> Iterator[int]:
    """Yields the bytes of each block that is named, or that it points to."""
    for sizes, bits in _TILE.findall(text):
        yield math.prod(map(int, sizes.split("x")[:-1])) * -(-int(bits) // 8)


def _resolved(text: str, locations: dict[str, str]) -> str:
    """Returns an operation with its location written out: its own line, and each call that led to it."""
    return re.sub(r"#loc\d*", lambda alias: _resolved(locations[alias[0]], locations), text)
