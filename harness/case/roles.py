"""A tensor's role, and how its name spells it: `x`, `grad.x`, `upstream.out`."""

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
