"""One instantiation of a kernel in a .cu file, and the files that it depends on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.dtypes import DTYPES, dtype_name
from harness.errors import CompileError as CompileError
from harness.errors import SourceLine, UsageError

INCLUDE = Path(__file__).parent / "include"
# Any quoted name may reach an #include through a macro, so every one that is a file counts.
_MAYBE_A_FILE = re.compile(r'"([^"\n]{1,200})"|<([\w./+-]{1,200})>')
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


@dataclass(frozen=True)
class KernelSource:
    path: Path
    name: str
    template: tuple[str, ...]
    options: tuple[str, ...]

    @classmethod
    def of(cls, path: str | Path, name: str, template: Sequence[object], options: Sequence[str]) -> Self:
        file = Path(path).resolve()
        if not file.is_file():
            raise UsageError(f"no such CUDA source file: {path}")
        # Include folders are relative to the source, so that a case works from any folder.
        anchored = (f"-I{file.parent / flag[2:].strip()}" if flag[:2] == "-I" else flag for flag in options)
        return cls(file, name, tuple(map(_template_text, template)), tuple(anchored))

    @property
    def expression(self) -> str:
        return f"{self.name}<{', '.join(self.template)}>" if self.template else self.name

    def texts(self) -> dict[Path, str]:
        """Returns the text of the source and of every header that it reaches, beside it or through -I."""
        folders = [Path(option[2:]) for option in self.options if option.startswith("-I")]
        found: dict[Path, str] = {}
        pending = [self.path, *_files_named(" ".join(self.options), [self.path.parent, *folders])]
        while pending:
            file = pending.pop()
            if file not in found:
                found[file] = file.read_text(errors="backslashreplace")
                if file.suffix != ".py":  # which a `#line` may name
                    pending += _files_named(found[file], [file.parent, *folders])
        return found

    def parameter_names(self) -> list[str]:
        """Reads the parameters' names from the text, for messages. Empty where a macro hides them."""
        short_name = re.escape(self.name.rpartition("::")[2])
        declaration = re.compile(rf"__global__[^;{{]*?\b{short_name}\s*\(([^;{{]*)\)\s*[;{{]")
        for text in self.texts().values():
            if match := declaration.search(_COMMENT.sub("", text)):
                parameters = re.sub(r"<[^<>]*>|\[[^\]]*\]|=[^,]*", " ", match[1]).split(",")
                return [words[-1] for each in parameters if (words := re.findall(r"\w+", each))]
        return []


def compile_error(what: str, log: str) -> CompileError:
    """Turns the log of g++, nvcc or NVRTC into an error. Its first one leads, as reports show one line."""
    log = re.sub(r"^(\S.*?)\((\d+)\): ", r"\1:\2: ", log.strip(), flags=re.MULTILINE)
    first = re.search(
        r"^.*(\berror\b[^:\n]*:|undefined reference|multiple definition)", log, flags=re.MULTILINE
    )
    log = log[first.start() if first else 0 :]
    place = re.match(r"(/[^:\n]+):(\d+):", log)
    return CompileError(
        f"{what} does not compile: {log}", SourceLine(place[1], int(place[2])) if place else None
    )


def shipped_texts(*folders: Path) -> list[str]:
    """Returns the text of the back end's own C++ files, for a cache key."""
    return [file.read_text() for folder in folders for file in sorted(folder.iterdir())]


def _files_named(text: str, folders: list[Path]) -> list[Path]:
    names = {quoted or angled for quoted, angled in _MAYBE_A_FILE.findall(text)}
    candidates = (folder / name for name in sorted(names) for folder in folders)
    return [file.resolve() for file in candidates if file.is_file()]


def _template_text(argument: object) -> str:
    if isinstance(argument, bool):
        return str(argument).lower()
    if dtype_name(argument) in DTYPES:
        return DTYPES[dtype_name(argument)].cpp
    if isinstance(argument, int | str):
        return str(argument)
    raise UsageError(
        f"a template argument is an int, a bool, C++ text or one of {', '.join(DTYPES)}; got {argument!r}"
    )
