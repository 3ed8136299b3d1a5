"""How a tensor's values are drawn. The reader of case files and the editor's schema follow these fields."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

from harness.case.values import Model, Number, Target

AMOUNT = "a finite number, 0 or more"  # marks a field that is held to this


class Draw(Model):
    is_unbounded: ClassVar[bool] = False  # any value is as valid, so probes may scale and shift them

    def as_written(self) -> dict[str, Any]:
        """Its keys in a case file, less those at their defaults."""
        written = {key: value for key, value in self if value != type(self).model_fields[key].default}
        return written if type(self) is Normal else {"init": dict(self)["init"]} | written


class Gaussian(Draw):
    is_unbounded = True
    mean: Number = Field(0, description="The mean")
    std: Annotated[Number, AMOUNT] = Field(1, description="The standard deviation")


class Ranged(Draw):
    default_high: ClassVar[int] = 1
    low: Number | None = Field(None, description="The lowest value")
    high: Number | None = Field(None, description="The end of the range, which is excluded")

    def bounds(self, number: Callable[[Number], Any] = lambda value: value) -> tuple[Any, Any]:
        return number(self.low or 0), number(self.default_high if self.high is None else self.high)


class Normal(Gaussian):
    init: Literal["normal"] = "normal"


class Uniform(Ranged):
    init: Literal["uniform"] = "uniform"


class RandInt(Ranged):
    default_high = 2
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


class FromFile(Draw):
    init: Literal["file"] = "file"
    path: str | None = Field(None, description="A .safetensors, .npy or weights-only .pt file")
    key: str | None = Field(None, description="Which of the file's tensors")


class FromFunction(Draw):
    init: Target
    ignored: dict[str, Any] = {}  # other inits' keys beside it, which stored digests count

    def as_written(self) -> dict[str, Any]:
        return {"init": self.init, **self.ignored}


Named = Normal | Uniform | RandInt | Xavier | Ones | Zeros | Ramp | Outliers | FromFile
Init = Named | FromFunction
INITS: dict[str, type[Named]] = {kind.model_fields["init"].default: kind for kind in get_args(Named)}
INIT_FIELDS = {
    key: field for kind in INITS.values() for key, field in kind.model_fields.items() if key != "init"
}


def inits_taking(key: str) -> list[str]:
    return [name for name, kind in INITS.items() if key in kind.model_fields]
