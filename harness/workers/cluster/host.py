"""What runs on a node: a fork server for one GPU, or for the node's CPUs, with ordinary workers."""

import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import harness
from harness.errors import UsageError
from harness.workers.cluster.bundle import Bundle
from harness.workers.local import ForkServer
from harness.workers.packing import pack, unpack, with_strings_changed
from harness.workers.tasks import Machine
from harness.workers.workspace import search_path_without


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
