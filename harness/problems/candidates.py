"""A candidate's files, and how it is to be loaded and called."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel, Field

from harness.errors import UsageError
from harness.problems.files import parse_json, read_text, validated, written_out

COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")


class SourceFile(BaseModel):
    path: str
    content: str | None = None  # without it, the file lies beside the solution


class CompileOptions(BaseModel):
    cflags: list[str] = []
    cuda_cflags: list[str] = ["-O3", "--use_fast_math"]
    ld_flags: list[str] = []


class Spec(BaseModel):
    entry_point: str = Field(pattern=r"^[^:]+::\w+$")
    languages: list[str] | None = None  # only SOL-ExecBench has this key
    destination_passing_style: bool = True
    binding: Literal["torch", "tvm-ffi"] | None = None
    compile_options: CompileOptions | None = None


class Solution(BaseModel):
    sources: list[SourceFile] = Field(min_length=1)
    spec: Spec


@dataclass(frozen=True)
class Candidate:
    name: str  # its path, as given
    file: Path  # that holds the entry point
    entry: str
    folder: Path | None = None  # that a solution's sources were written to
    spec: Spec | None = None

    @property
    def fills_outputs(self) -> bool:
        return bool(self.spec and self.spec.destination_passing_style)

    @property
    def files(self) -> list[Path]:
        return sorted(filter(Path.is_file, self.folder.rglob("*"))) if self.folder else [self.file]


def read_candidate(path: Path, is_model: bool) -> Candidate:
    """Reads a Python file or a solution. Code that does not compile gets a verdict later, not an error."""
    text = read_text(path)
    if path.suffix == ".py":
        return Candidate(str(path), path.absolute(), "ModelNew" if is_model else "run")
    if is_model or path.suffix != ".json":
        expected = (
            "a .py file with `ModelNew`" if is_model else "a solution's .json, or a .py file with `run`"
        )
        raise UsageError(f"{path}: a candidate for this problem is {expected}")
    solution = validated(Solution, parse_json(text, path), path)
    sources: dict[str, str] = {}
    for index, source in enumerate(solution.sources):
        name = PurePosixPath(source.path)
        clashes = any(name.is_relative_to(other) or name in Path(other).parents for other in sources)
        if name.is_absolute() or ".." in name.parts or not name.name or "\0" in source.path or clashes:
            raise UsageError(
                f"{path}: sources.{index}.path: {source.path!r} is no new file inside the solution"
            )
        beside = path.parent / name
        if source.content is None and not beside.is_file():
            raise UsageError(f"{path}: sources.{index}: it has no `content`, and there is no {beside}")
        sources[str(name)] = source.content or (read_text(beside) if beside.is_file() else "")
    file, _, entry = solution.spec.entry_point.partition("::")
    if str(PurePosixPath(file)) not in sources:
        raise UsageError(f"{path}: spec.entry_point: `{file}` is not among the sources")
    folder = written_out(sources)
    return Candidate(str(path), folder / file, entry, folder, solution.spec)
