"""What a capture is asked to do, and what each of its processes has to say. No torch."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

VARIABLE = "HARNESS_CAPTURE"  # holds the settings, for a command's processes
DEFAULT_VALUES_MIB = 32
DEFAULT_CALLS = 4


class Settings(BaseModel):
    out: Path
    scratch: Path  # for the journals, and the results that the catalogue is matched against
    values_bytes: int = DEFAULT_VALUES_MIB << 20  # of each case
    calls: int = DEFAULT_CALLS  # of each kernel with the same dtypes, flags and layouts
    interprets: bool = True  # Triton launches on CPU tensors
    poses: bool = False


class Entry(BaseModel):
    kind: Literal["started", "case", "kept", "merged", "uncaptured", "suggested"]
    kernel: str = ""
    case: str = ""
    text: str = ""  # where it was called, a reason, or an op


def note(settings: Settings, entry: Entry) -> None:
    """Appends to this process's journal at once, as the process may be killed next."""
    with (settings.scratch / f"{os.getpid()}.jsonl").open("a", encoding="utf-8") as file:
        file.write(entry.model_dump_json() + "\n")


def entries(settings: Settings) -> Iterator[Entry]:
    for path in sorted(settings.scratch.glob("*.jsonl")):
        *whole, _ = path.read_text(encoding="utf-8").split("\n")
        yield from map(Entry.model_validate_json, whole)


def written_cases(settings: Settings) -> dict[str, Entry]:
    """Returns the entries of the cases that are in the folder, by name."""
    found = {entry.case: entry for entry in entries(settings) if entry.kind in ("case", "kept")}
    return {name: found[name] for name in sorted(found) if (settings.out / f"{name}.yaml").exists()}
