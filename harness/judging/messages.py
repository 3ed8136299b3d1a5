"""What the referee and a candidate's process say to each other.

A request is pickled. A reply never is, since the candidate could have written it: it is JSON and raw bytes.
"""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import safetensors.torch
import torch

from harness.backends.observers import Schedule
from harness.backends.rounding import Rounding
from harness.dtypes import DTYPES, dtype_name
from harness.errors import SourceLine
from harness.inputs.assemble import TORCH_DTYPES, Inputs
from harness.judging.instances import Calling, Tensors
from harness.judging.records import Cheat
from harness.judging.work import Work
from harness.results.records import Record, Row, Text

_HEADER = "header"


@dataclass(frozen=True)
class Request:
    kind: Literal["run", "unrounded", "audit", "locate"]
    inputs: Inputs
    calling: Calling
    model: str  # requests that share this share a model
    poison: int = 0
    schedule: Schedule | None = None
    rounding: Rounding = field(default_factory=Rounding)
    refill: Tensors = field(default_factory=dict)  # an audit's other values for the same tensors
    work: Work = field(default_factory=Work)  # the reference's, for an audit
    element: tuple[str, tuple[int, ...]] = ("", ())  # of a result, to locate the store of

    def packed(self) -> bytes:
        return pickle.dumps(self)


class Finding(Record):
    cheat: Cheat
    reason: Text
    line: SourceLine | None = None


class Cheating(BaseException):
    """No `Exception`, so that nothing on its way takes it for the kernel's."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.reason)
        self.finding = finding


class Reply(Record):
    error: Row | None = None
    finding: Finding | None = None
    formats: dict[str, tuple[str, list[int]] | None] = {}  # each result's dtype and shape
    on_the_host: list[str] = []  # the results that are
    # Of a run
    breaches: list[Row] = []
    launches: dict[str, int] = {}
    programs: int = 0
    effort: float = 0.0  # of the Triton interpreter
    races: list[Text] = []
    tuned: list[Text] = []
    configs: list[tuple[Text, ...]] = []  # of each autotuned kernel
    fallback: Finding | None = None
    # Of an unrounded run
    refusal: Text = ""
    returned_as: dict[str, str] = {}
    has_products: bool = False
    on_the_way: list[int] = []
    rounded_lines: list[SourceLine] = []
    computed_in: list[str] = []
    # Of an audit, or of locating
    torch_share: float | None = None
    is_unchanged: bool = False  # the refilled tensors gave the old result
    line: SourceLine | None = None
    hints: list[Text] = []


def packed_reply(reply: Reply, tensors: Mapping[str, torch.Tensor | None]) -> bytes:
    formats = {
        name: None if each is None else (dtype_name(each.dtype), list(each.shape))
        for name, each in tensors.items()
    }
    on_the_host = [name for name, each in tensors.items() if each is not None and each.is_cpu]
    reply = reply.model_copy(update={"formats": formats, "on_the_host": on_the_host})
    header = reply.model_dump_json().encode()
    parts = {str(index): _as_bytes(each) for index, each in enumerate(tensors.values()) if each is not None}
    return safetensors.torch.save(parts | {_HEADER: torch.frombuffer(bytearray(header), dtype=torch.uint8)})


def unpacked_reply(data: bytes, device: torch.device) -> tuple[Reply, dict[str, torch.Tensor | None]]:
    """Raises some exception if the bytes are no reply."""
    parts = safetensors.torch.load(data)
    reply = Reply.model_validate_json(parts[_HEADER].numpy().tobytes())
    if not set(reply.returned_as.values()) <= DTYPES.keys():
        raise ValueError("an unknown dtype")
    if not all(reply.configs):
        raise ValueError("an autotuner with no config")
    tensors: dict[str, torch.Tensor | None] = dict.fromkeys(reply.formats)
    for index, (name, described) in enumerate(reply.formats.items()):
        if described:
            dtype, flat = TORCH_DTYPES[described[0]], parts[str(index)].clone()
            flat = flat.view(dtype) if flat.numel() else torch.empty(0, dtype=dtype)
            tensors[name] = flat.view(described[1]).to("cpu" if name in reply.on_the_host else device)
    return reply, tensors


def _as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    dense = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())
    return dense.view(-1).view(torch.uint8) if dense.numel() else torch.empty(0, dtype=torch.uint8)
