"""A tensor's role, and how its name spells it: `x`, `grad.x`, `upstream.out`."""

from collections.abc import Collection
from enum import Enum


class Role(Enum):
    GRADIENT = "grad."
    UPSTREAM = "upstream."
    FORWARD = ""

    def name_for(self, owner: str) -> str:
        return self.value + owner


def role_of(name: str) -> Role:
    return next(role for role in Role if name.startswith(role.value))


def owner_of(name: str) -> str:
    """The input or output that a gradient belongs to; any other name is its own owner."""
    return name.removeprefix(role_of(name).value)


def is_gradient(name: str) -> bool:
    return role_of(name) is Role.GRADIENT


def direction_of(name: str) -> str:
    return "forward" if role_of(name) is Role.FORWARD else "backward"


def root_of(name: str) -> str:
    """The returned value that a path leads into: `state` for `state.h`."""
    return role_of(name).name_for(owner_of(name).partition(".")[0])


def is_within(name: str, holder: str) -> bool:
    """Whether a tensor is `holder`, or lies in that nested output."""
    return name == holder or (name.startswith(f"{holder}.") and role_of(name) is role_of(holder))


def selects(selectors: Collection[str], tensor: str) -> bool:
    """Whether a tensor is among those of a `for` or a `tensor` key."""
    return direction_of(tensor) in selectors or any(is_within(tensor, name) for name in selectors)
