"""The records as msgspec structs, which are read from JSON three times as fast as pydantic's models."""

import operator
from functools import cache, reduce
from itertools import chain
from struct import pack
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
import numpy as np
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from harness.results.records import ErrorMap


@cache
def struct_like(model: type[BaseModel], with_maps: bool) -> type:
    """Returns a struct with the model's fields, defaults and properties. It has none of its methods.

    Error maps are most of a result. A `Stats` has no `error_map` unless they are asked for.
    """
    fields = [
        (name, _of_structs(field.annotation, with_maps), _default(field))
        for name, field in model.model_fields.items()
        if with_maps or name != "error_map"
    ]
    members: dict[str, Any] = {name: each for name, each in vars(model).items() if isinstance(each, property)}
    if model is ErrorMap:
        members["__post_init__"] = _pack_cells
    return msgspec.defstruct(model.__name__, fields, namespace=members, kw_only=True, gc=False)


def _pack_cells(error_map: Any) -> None:
    """Makes the cells an array at once. As objects, those of many points would crowd the CPU's cache."""
    rows = error_map.cells
    packed = pack(f"{sum(map(len, rows))}d", *chain.from_iterable(rows))
    error_map.cells = np.frombuffer(packed).reshape(len(rows), -1)


def _of_structs(annotation: Any, with_maps: bool) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return struct_like(annotation, with_maps)
    origin, arguments = (
        get_origin(annotation),
        (_of_structs(each, with_maps) for each in get_args(annotation)),
    )
    if origin in (Union, UnionType):
        return reduce(operator.or_, arguments)
    return origin[tuple(arguments)] if origin in (list, dict, tuple) else annotation


def _default(field: FieldInfo) -> Any:
    return msgspec.NODEFAULT if field.is_required() else field.default
