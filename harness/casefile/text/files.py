"""Finding case files, and reading their text whatever editor saved it."""

import glob
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from harness.case import limits
from harness.case.spelling import nearest
from harness.casefile.text.problems import Place, Problem, Problems, Source
from harness.errors import UsageError
from harness.text import decode

SUFFIXES = (".yaml", ".yml")
_LINE_END = re.compile("\r\n|[\r\n\x85\u2028\u2029]")


def builtin_folder() -> Path:
    """Where the shipped cases are installed."""
    spec = find_spec("harness_cases")
    if spec is None or spec.origin is None:
        raise UsageError("the shipped cases are not installed: reinstall kernel-harness")
    return Path(spec.origin).parent


def find_files(paths: Sequence[str | Path], problems: Problems) -> list[Path]:
    found: dict[Path, None] = {}
    for path in paths:
        with problems.gathering():
            found.update(dict.fromkeys(file.resolve() for file in _files_at(str(path))))
    return list(found)


def _files_at(written: str) -> list[Path]:
    path = Path(os.path.expanduser(written))  # noqa: PTH111 - pathlib raises for an unknown user
    if os.path.isdir(path):  # noqa: PTH112 - pathlib raises for a name that is too long
        if files := _case_files(list(path.glob("*"))):
            return files
        advice = "folders below it are not searched"
        raise Problem(f"{written}: this folder has no .yaml or .yml file", advice)
    if Path(written.partition(":")[0]).suffix in (".py", ".cu"):
        advice = "`harness new FILE:name --op OP` writes a case for a kernel"
        raise Problem(f"{written}: this is source code, not a case file", advice)
    if os.path.exists(path):  # noqa: PTH110
        return [path]
    if re.search(r"[*?[]", written):
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 - the pattern may be absolute
        if files := _case_files([Path(match) for match in matches]):
            return files
        raise Problem(f"{written}: no .yaml or .yml file matches")
    raise Problem(f"{written}: no such file", nearest_file(path))


def _case_files(paths: list[Path]) -> list[Path]:
    visible = (path for path in paths if not path.name.startswith("."))
    return sorted(path for path in visible if path.suffix.lower() in SUFFIXES and not path.is_dir())


def nearest_file(missing: Path) -> str:
    try:
        match = nearest(missing.name, [path.name for path in missing.parent.iterdir()])
    except (OSError, ValueError):
        return f"there is no folder {missing.parent}"
    return f"did you mean `{match}`?" if match else f"looked in {missing.parent.absolute()}"


def read_source(path: Path, problems: Problems) -> Source:
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise Problem(f"{path}: {error.strerror}") from None
    start = Place(Source(path, [], problems))
    if len(data) > limits.FILE_BYTES:
        raise Problem(f"a case file has at most {limits.FILE_BYTES:,} bytes", "split it", start)
    if (text := decode(data)) is None:
        raise Problem("this is not a text file", "save it as UTF-8", start)
    return source_of(text, path, problems)


def source_of(text: str, path: Path, problems: Problems) -> Source:
    # Files joined with `cat` have marks in the middle; web pages leave no-break spaces in the indentation.
    text = text.replace("\ufeff", "").replace("\xa0", " ")
    return Source(path, _LINE_END.split(text), problems)
