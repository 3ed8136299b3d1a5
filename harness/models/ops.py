"""Names the op at which a module's code differs between two models, by aligning the calls that each makes."""

import sys
from dataclasses import dataclass
from difflib import SequenceMatcher
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from harness.backends.observers import Launch, Observer, observing
from harness.capturing.naming import line_of, programs_frame
from harness.inputs.copies import copy_tensors
from harness.models.pieces import Piece, Side

MOST_SHOWN = 4
# These change no value by themselves.
_PLUMBING = {
    *("__get__", "__len__", "size", "dim", "stride", "numel", "data_ptr", "element_size", "is_contiguous"),
    *("contiguous", "clone", "view", "reshape", "is_floating_point", "empty", "empty_like", "new_empty"),
}


@dataclass(frozen=True)
class Op:
    name: str
    constants: str
    place: str
    time: int  # of the last inner module's call before it
    is_custom: bool

    def __str__(self) -> str:
        return f"{self.name}({self.constants})" if self.constants else self.name


class _Ops(TorchFunctionMode, Observer):
    def __init__(self) -> None:
        super().__init__()
        self.ops: list[Op] = []
        self.time = -1
        self._applying: FrameType | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", str(func))
        if name not in _PLUMBING:
            is_custom = getattr(func, "namespace", "aten") != "aten"
            given = [
                *(("", each) for each in args),
                *((f"{key}=", each) for key, each in (kwargs or {}).items()),
            ]
            constants = [
                f"{key}{each!r}" for key, each in given if type(each) in (bool, int, float, str, torch.dtype)
            ]
            self._add(str(func) if is_custom else name.strip("_"), ", ".join(constants), is_custom)
        return func(*args, **(kwargs or {}))

    def on_launch(self, launch: Launch) -> None:
        self._add(launch.kernel, "", is_custom=True)

    def _add(self, name: str, constants: str, is_custom: bool) -> None:
        frame: FrameType | None = sys._getframe(2)
        start, applying = frame, None
        while frame and frame.f_code is not Piece._run.__code__:
            if frame.f_code.co_name == "apply" and frame.f_globals is vars(torch.autograd.function):
                applying = frame
            frame = frame.f_back
        if applying:
            if applying is self._applying:
                return
            self._applying, start = applying, applying
            name, constants, is_custom = applying.f_locals["cls"].__name__, "", True
        elif start and start.f_globals.get("__name__", "").startswith("harness.models"):
            return
        caller = programs_frame(start)
        is_inside = caller and frame and _is_called_from(caller, frame)
        self.ops.append(
            Op(name, constants, line_of(caller) if caller and is_inside else "", self.time, is_custom)
        )


def differing_op(piece: Piece, time: int | None) -> str:
    """Describes the last differences before `time`, or for a gradient those with a custom kernel."""
    ours, theirs = _ops(piece, "candidate"), _ops(piece, "reference")
    matcher = SequenceMatcher(None, list(map(str, ours)), list(map(str, theirs)), autojunk=False)
    blocks = [(ours[a:b], theirs[c:d]) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"]
    if time is not None and (
        earlier := [block for block in blocks if not block[0] or block[0][0].time < time]
    ):
        latest = max((block[0][0].time for block in earlier if block[0]), default=-1)
        blocks = [block for block in earlier if not block[0] or block[0][-1].time >= latest]
    if time is None and (custom := [block for block in blocks if any(op.is_custom for op in block[0])]):
        blocks = custom
    blocks.sort(key=lambda block: not (block[0] and block[1]))  # a replacement says more than an addition
    return "; or ".join(_described(*block) for block in blocks[:2]) + "; and more" * (len(blocks) > 2)


def _described(ours: list[Op], theirs: list[Op]) -> str:
    ours = [op for op in ours if op.is_custom] or ours
    place = next((f" at {op.place}" for op in ours if op.place), "")
    return f"{_listed(ours)}{place}, where the reference has {_listed(theirs)}"


def _listed(ops: list[Op]) -> str:
    return ", ".join([*map(str, ops[:MOST_SHOWN]), *["..."] * (len(ops) > MOST_SHOWN)]) or "nothing"


def _ops(piece: Piece, side: Side) -> list[Op]:
    tensors = copy_tensors({name: tensor.detach() for name, tensor in piece.tensors.items()})
    with (seen := _Ops()), observing(seen):
        piece.on_inner_call = lambda time: setattr(seen, "time", time)
        piece.function(side)(**tensors)
    return seen.ops


def _is_called_from(frame: FrameType | None, outer: FrameType) -> bool:
    while frame and frame is not outer:
        frame = frame.f_back
    return frame is outer
