"""How a tensor's values are drawn. The reader of case files and the editor's schema follow these fields."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

from pydantic import Field

from harness.case.values import Model, Number, Target

# Each marks a field that is held to it.
AMOUNT = "a finite number, 0 or more"
COUNT = "a whole number, 0 or more"

Evaluate = Callable[[Number], Any]  # computes a number or an expression at a point


class Draw(Model):
    is_unbounded: ClassVar[bool] = False  # any value is as valid, so probes may scale and shift them
    is_joint: ClassVar[bool] = False  # its elements depend on each other, so a slice cannot be repeated
    own_dtype: ClassVar[str | None] = None  # the default for its input, in place of the point's

    def impossibility(self, number: Evaluate, shape: Sequence[int]) -> str | None:
        """Says why no tensor of this shape can be drawn; None if one can."""
        return None

    def extremes(self, number: Evaluate, shape: Sequence[int]) -> tuple[int, ...]:
        """Returns the whole numbers that a structure's dtype must be able to hold."""
        return ()

    def as_written(self) -> dict[str, Any]:
        """Its keys in a case file, less those at their defaults."""
        written = {key: value for key, value in self if value != type(self).model_fields[key].default}
        return written if type(self) is Normal else {"init": dict(self)["init"]} | written


class Gaussian(Draw):
    is_unbounded = True
    mean: Number = Field(0, description="The mean")
    std: Annotated[Number, AMOUNT] = Field(1, description="The standard deviation")


class Ranged(Draw):
    default_low: ClassVar[float] = 0
    default_high: ClassVar[int] = 1
    low: Number | None = Field(None, description="The lowest value")
    high: Number | None = Field(None, description="The end of the range, which is excluded")

    def bounds(self, number: Evaluate = lambda value: value) -> tuple[Any, Any]:
        low = self.default_low if self.low is None else self.low
        return number(low), number(self.default_high if self.high is None else self.high)

    def impossibility(self, number: Evaluate, shape: Sequence[int]) -> str | None:
        low, high = self.bounds(number)
        is_empty = high <= low if isinstance(self, Integers) else high < low
        return f"nothing to draw from low {low} up to high {high}" if is_empty else None


class Integers(Ranged):
    default_high = 2


class Normal(Gaussian):
    init: Literal["normal"] = "normal"


class Uniform(Ranged):
    init: Literal["uniform"] = "uniform"


class RandInt(Integers):
    init: Literal["randint"] = "randint"


class Xavier(Draw):
    is_unbounded = True
    init: Literal["xavier"] = "xavier"


class Ones(Draw):
    init: Literal["ones"] = "ones"


class Zeros(Draw):
    init: Literal["zeros"] = "zeros"


class Ramp(Draw):
    is_unbounded = True
    init: Literal["ramp"] = "ramp"
    start: Number = Field(0, description="Element i is ((31 * i + start) % 103 - 51) / 16")


class Outliers(Gaussian):
    init: Literal["outliers"] = "outliers"
    fraction: Annotated[Number, AMOUNT] = Field(0.125, description="The share of columns that are outliers")
    value: Number = Field(6.0, description="What those columns hold")


class LogSigmoid(Gaussian):
    """The logarithm of a gate: `logsigmoid` of normal values."""

    is_unbounded = False
    init: Literal["log_sigmoid"] = "log_sigmoid"


class Softmax(Draw):
    """Probabilities along the last axis."""

    is_joint = True
    init: Literal["softmax"] = "softmax"
    std: Annotated[Number, AMOUNT] = Field(1, description="The standard deviation of the logits")


class LogUniform(Ranged):
    default_low = 0.001
    init: Literal["log_uniform"] = "log_uniform"

    def impossibility(self, number: Evaluate, shape: Sequence[int]) -> str | None:
        low, high = self.bounds(number)
        if low <= 0 or high == math.inf:
            return f"`log_uniform` needs a finite range above 0, not low {low} and high {high}"
        return super().impossibility(number, shape)


class Mask(Draw):
    own_dtype = "bool"
    init: Literal["mask"] = "mask"
    fraction: Annotated[Number, AMOUNT] = Field(0.5, description="The share of elements that are true")

    def impossibility(self, number: Evaluate, shape: Sequence[int]) -> str | None:
        fraction = number(self.fraction)
        return f"a mask's `fraction` is at most 1, not {fraction}" if fraction > 1 else None


class Sorted(Integers):
    own_dtype = "int64"
    is_joint = True
    init: Literal["sorted"] = "sorted"

    def extremes(self, number: Evaluate, shape: Sequence[int]) -> tuple[int, ...]:
        low, high = self.bounds(number)
        return low, high - 1


class Distinct(Draw):
    """Indices with no repeat. With no `high` they are a permutation."""

    own_dtype = "int64"
    is_joint = True
    init: Literal["distinct"] = "distinct"
    low: Number = Field(0, description="The lowest index")
    high: Number | None = Field(None, description="The end of the range, which is excluded")
    per_row: bool = Field(False, description="Indices differ only within each row of the last axis")

    def count(self, shape: Sequence[int]) -> int:
        """Returns how many indices must differ from each other."""
        return math.prod(shape[-1:] if self.per_row else shape)

    def indices(self, number: Evaluate, shape: Sequence[int]) -> range:
        low = int(number(self.low))
        return range(low, low + self.count(shape) if self.high is None else int(number(self.high)))

    def impossibility(self, number: Evaluate, shape: Sequence[int]) -> str | None:
        indices, count = self.indices(number, shape), self.count(shape)
        if count <= len(indices) or 0 in shape:
            return None
        reason = f"{count} distinct indices do not fit from {indices.start} up to high {indices.stop}"
        fits_a_row = not self.per_row and len(shape) > 1 and shape[-1] <= len(indices)
        return reason + "; if only those of a row must differ, set `per_row: true`" * fits_a_row

    def extremes(self, number: Evaluate, shape: Sequence[int]) -> tuple[int, ...]:
        indices = self.indices(number, shape)
        return indices.start, indices.stop - 1


class Split(NamedTuple):
    """What one row of lengths keeps to."""

    parts: int
    shortest: int
    longest: int
    total: int | None

    def possible_lengths(self) -> range:
        """Returns the lengths that one part can have, while the others make up the total."""
        if self.total is None:
            return range(self.shortest, self.longest + 1)
        others = self.parts - 1
        least, most = self.total - others * self.longest, self.total - others * self.shortest
        return range(max(self.shortest, least), min(self.longest, most) + 1)


class Ragged(Draw):
    own_dtype = "int32"
    is_joint = True
    total: Annotated[Number | None, COUNT] = Field(None, description="What the lengths add up to")

    def split(self, number: Evaluate, shape: Sequence[int]) -> Split:
        raise NotImplementedError

    def impossibility(self, number: Evaluate, shape: Sequence[int]) -> str | None:
        parts, shortest, longest, total = self.split(number, shape)
        if shortest < 0:
            return f"a length cannot be {shortest}"
        if total is None:
            return (
                f"nothing to draw from low {shortest} up to high {longest + 1}"
                if longest < shortest
                else None
            )
        if total < parts * shortest:
            return f"{parts} lengths of {shortest} or more cannot add up to {total}"
        return (
            f"{parts} lengths of {longest} or less cannot add up to {total}"
            if total > parts * longest
            else None
        )


class Lengths(Ragged):
    init: Literal["lengths"] = "lengths"
    low: Number = Field(0, description="The shortest length")
    high: Number | None = Field(None, description="The end of the range, which is excluded")

    def split(self, number: Evaluate, shape: Sequence[int]) -> Split:
        total = None if self.total is None else int(number(self.total))
        longest = total or 0 if self.high is None else int(number(self.high)) - 1
        return Split(math.prod(shape[-1:]), int(number(self.low)), longest, total)

    def impossibility(self, number: Evaluate, shape: Sequence[int]) -> str | None:
        if self.total is None and self.high is None:
            return "`init: lengths` needs `high` or `total`"
        return super().impossibility(number, shape)

    def extremes(self, number: Evaluate, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(self.split(number, shape).possible_lengths()[-1:])


class Offsets(Ragged):
    """Cumulative lengths along the last axis, from 0 to `total`."""

    init: Literal["offsets"] = "offsets"
    min_length: Annotated[Number, COUNT] = Field(0, description="The shortest length")
    max_length: Annotated[Number | None, COUNT] = Field(None, description="The longest length")

    def split(self, number: Evaluate, shape: Sequence[int]) -> Split:
        total = int(number(self.total or 0))
        longest = total if self.max_length is None else int(number(self.max_length))
        return Split(shape[-1] - 1, int(number(self.min_length)), longest, total)

    def impossibility(self, number: Evaluate, shape: Sequence[int]) -> str | None:
        if self.total is None:
            return "`init: offsets` needs `total`"
        if not shape or not shape[-1]:
            return f"offsets need a last axis of one more than their lengths, and the shape is {list(shape)}"
        return super().impossibility(number, shape)

    def extremes(self, number: Evaluate, shape: Sequence[int]) -> tuple[int, ...]:
        return (number(self.total or 0),)


class FromFile(Draw):
    init: Literal["file"] = "file"
    path: str | None = Field(None, description="A .safetensors, .npy or weights-only .pt file")
    key: str | None = Field(None, description="Which of the file's tensors")
    resize: bool = Field(False, description="Crop it, or repeat its slices, to fit other sizes")


class FromFunction(Draw):
    init: Target
    ignored: dict[str, Any] = {}  # other inits' keys beside it, which stored digests count

    def as_written(self) -> dict[str, Any]:
        return {"init": self.init, **self.ignored}


Plain = Normal | Uniform | RandInt | Xavier | Ones | Zeros | Ramp | Outliers | FromFile
Named = Plain | LogSigmoid | LogUniform | Softmax | Mask | Sorted | Distinct | Lengths | Offsets
Init = Named | FromFunction
INITS: dict[str, type[Named]] = {kind.model_fields["init"].default: kind for kind in get_args(Named)}
# A key's field is that of the first init that takes it.
INIT_FIELDS = {
    key: field
    for kind in reversed(INITS.values())
    for key, field in kind.model_fields.items()
    if key != "init"
}


def inits_taking(key: str) -> list[str]:
    return [name for name, kind in INITS.items() if key in kind.model_fields]
