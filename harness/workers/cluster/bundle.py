"""The cases and their files, as they travel to a node that shares no disk with the submitter."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import harness
from harness.case.schema import Case
from harness.workers.packing import with_strings_changed
from harness.workers.sources import Folders, Sources, is_installed, module_files
from harness.workers.workspace import Workspace

_PATH_IN_CASE = re.compile(r"(-I)?(/.+?)(:[\w.:]+)?")  # a file, a target in one, or a folder of headers


@dataclass(frozen=True)
class Bundle:
    """Every path is the submitter's. On a node it lies below a root, so files keep their neighbours."""

    cases: Sequence[Case]
    files: dict[Path, bytes]
    modules: dict[str, Folders]  # imported by name, and among `files`
    packages: list[str]  # imported by name, and for the node to have installed
    folder: Path
    harness_version: str

    @classmethod
    def of(cls, cases: Sequence[Case], sources: Sources) -> Self:
        own = {name: places for name, places in sources.modules.items() if not is_installed(name, places)}
        files = sources.files.union(*map(module_files, own.values()))
        contents = {path: path.read_bytes() for path in files}
        return cls(
            cases, contents, own, sorted(sources.modules.keys() - own), Path.cwd(), harness.__version__
        )

    def unpack(self, root: Path) -> tuple[dict[str, Case], Workspace]:
        """Writes the files under `root`, and returns the cases by name and the workspace, pointing there."""

        def moved(path: Path) -> Path:
            return root / path.relative_to(path.anchor)

        def moved_text(text: str) -> str:
            found = _PATH_IN_CASE.fullmatch(text)
            is_shipped = found and (
                moved(Path(found[2])).is_dir() if found[1] else Path(found[2]) in self.files
            )
            return text.replace("/", f"{root}/", 1) if is_shipped else text

        moved(self.folder).mkdir(parents=True, exist_ok=True)
        for path, content in self.files.items():
            moved(path).parent.mkdir(parents=True, exist_ok=True)
            moved(path).write_bytes(content)
        pinned = {name: [moved(place) for place in places] for name, places in self.modules.items()}
        cases = {case.name: with_strings_changed(case, moved_text) for case in self.cases}
        return cases, Workspace(moved(self.folder), pinned)
