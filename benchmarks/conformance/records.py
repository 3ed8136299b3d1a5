"""The file of a GPU's answers. Releases of Triton differ in what a program means, so each has a record."""

import json
import lzma
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton

from benchmarks.conformance.programs import Answer, Outcome, Refusal

FORMAT_VERSION = 1
H100 = Path(__file__).parent / "h100.json.xz"
TRITON_RELEASE = ".".join(triton.__version__.split(".")[:2])


@dataclass
class Record:
    machine: str
    outcomes: dict[str, Outcome]  # by each program's key


def read_records(path: Path) -> dict[str, Record]:
    """Returns the records by release."""
    stored = json.loads(lzma.decompress(path.read_bytes()))
    if stored["version"] != FORMAT_VERSION:
        raise ValueError(f"{path} has format {stored['version']}, and this reads {FORMAT_VERSION}")
    return {release: _decoded(record) for release, record in stored["records"].items()}


def write_records(path: Path, records: dict[str, Record]) -> None:
    stored = {"version": FORMAT_VERSION, "records": {key: _encoded(it) for key, it in records.items()}}
    path.write_bytes(lzma.compress(json.dumps(stored).encode()))


def _decoded(stored: dict[str, Any]) -> Record:
    answers = {key: Answer(dtype, bytes.fromhex(data)) for key, (dtype, data) in stored["answers"].items()}
    refusals = {key: Refusal(reason) for key, reason in stored["refusals"].items()}
    return Record(stored["machine"], {**answers, **refusals})


def _encoded(record: Record) -> dict[str, Any]:
    outcomes = record.outcomes.items()
    return {
        "machine": record.machine,
        "answers": {key: (it.dtype, it.data.hex()) for key, it in outcomes if isinstance(it, Answer)},
        "refusals": {key: it.reason for key, it in outcomes if isinstance(it, Refusal)},
    }
