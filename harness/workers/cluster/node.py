"""A node's side: the bundle of cases and files that travels there, and the host that runs them."""

import re
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Self

import harness
from harness.case.schema import Case
from harness.errors import UsageError
from harness.workers.local import ForkServer
from harness.workers.sources import Folders, Sources, is_installed, module_files
from harness.workers.tasks import Machine, pack, unpack, with_strings_changed
from harness.workers.workspace import Workspace, search_path_without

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
        installed = sorted(sources.modules.keys() - own)
        return cls(cases, contents, own, installed, Path.cwd(), harness.__version__)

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


class Host:
    """A Ray actor. Kernels run in its children, so their crashes and timeouts read as they do locally."""

    def __init__(self, bundle: Bundle, device: str, jobs: int, timeout: float) -> None:
        if bundle.harness_version != harness.__version__:
            raise UsageError(f"it has kernel-harness {harness.__version__}, not {bundle.harness_version}")
        # Ray puts the submitter's working directory first on the path, where it might hide a package.
        sys.path[:] = search_path_without(bundle.folder)
        self._packages = bundle.packages
        self._resources = ExitStack()
        self._root = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="kernel-harness-"))
        self._cases, workspace = bundle.unpack(Path(self._root))
        self._server = self._resources.enter_context(ForkServer(device, workspace))
        self._workers = self._server.workers(jobs, timeout)

    def describe(self) -> tuple[Machine, dict[str, str]]:
        """This node's machine, and the versions of the installed packages that the cases import."""
        providers = metadata.packages_distributions() if self._packages else {}
        names = {name for package in self._packages for name in providers.get(package, ())}
        return self._server.machine, {name: metadata.version(name) for name in names}

    def execute(self, slot: int, case_name: str, packed_task: bytes) -> bytes:
        case = self._cases[case_name]
        reply = self._workers[slot].execute(unpack(packed_task, case))
        result = with_strings_changed(reply.result, lambda text: text.replace(self._root, ""))
        return pack(replace(reply, result=result), case)

    def release(self, slot: int) -> None:
        self._workers[slot].release()

    def close(self) -> None:
        self._resources.close()
