"""Reads a problem's or a solution's text, JSON and Python, with errors that name the place."""

import ast
import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from harness.backends.cuda.cache import cached
from harness.errors import UsageError
from harness.text import decode

Schema = TypeVar("Schema", bound=BaseModel)
MOST_SHOWN = 60  # characters of a bad value


def read_text(path: Path) -> str:
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if text is None:
        raise UsageError(f"{path}: it is not text")
    return text.replace("\r\n", "\n")


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{first_line + error.lineno - 1}:{error.colno}: {error.msg}") from None


def parse_python(source: str, place: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise UsageError(f"{place}:{error.lineno or 1}:{error.offset or 1}: {error.msg}") from None


def validated(schema: type[Schema], data: Any, place: object) -> Schema:
    try:
        return schema.model_validate(data)
    except ValidationError as errors:
        error = errors.errors()[0]
        keys = ".".join(map(str, error["loc"])) or "the whole"
        found = "" if error["type"] == "missing" else f", not {json.dumps(error['input'])[:MOST_SHOWN]}"
        raise UsageError(f"{place}: {keys}: {error['msg'].removeprefix('Value error, ')}{found}") from None


def written_out(sources: dict[str, str]) -> Path:
    """Returns a folder with these files, the same one each time so that builds are kept."""

    def write(folder: Path) -> None:
        for name, text in sources.items():
            (file := folder / "sources" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8", errors="backslashreplace")

    return cached(("written out", sources), write) / "sources"
