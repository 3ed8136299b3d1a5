"""`--untrusted`: runs a candidate's process under bubblewrap. No torch."""

import os
import shutil
import signal
import site
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import harness
from harness.backends.cuda.cache import cache_folder
from harness.errors import UsageError
from harness.problems.candidates import Candidate
from harness.workers.workspace import search_path_without

SCRATCH = "/tmp"  # inside the sandbox, where it is a file system of its own
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/opt/nvidia", "/sys")
_OF_ETC = ("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime")
_KEPT_VARIABLES = (
    *("PATH", "LANG", "LD_LIBRARY_PATH", "CC", "CXX"),
    *("CUDA_HOME", "CUDA_VISIBLE_DEVICES", "TORCH_CUDA_ARCH_LIST"),
)
_PROGRAM = """
import resource, sys
sys.path[:] = {path!r}
resource.setrlimit(resource.RLIMIT_FSIZE, ({memory}, {memory}))
resource.setrlimit(resource.RLIMIT_DATA, ({memory}, {memory}))
import pathlib, pkgutil, torch
torch.set_num_threads(1)
from harness.backends.cuda.cache import building_in
with building_in(pathlib.Path({scratch!r})):
    pkgutil.resolve_name({entry!r})({kind!r}, {channel}, {log})
"""


class Sandbox:
    """Raises `UsageError` at once if bubblewrap cannot start here."""

    def __init__(self, gibibytes: float) -> None:
        self.memory = int(gibibytes * (1 << 30))
        if not (program := shutil.which("bwrap")):
            raise UsageError("--untrusted needs bubblewrap, and there is no `bwrap` on PATH. Install it")
        self._program = program
        tried = subprocess.run(
            [*self.command([]), sys.executable, "-c", ""], capture_output=True, text=True, env={}, check=False
        )
        if tried.returncode:
            why = tried.stderr.strip() or f"exit status {tried.returncode}"
            raise UsageError(f"--untrusted: bubblewrap cannot start here, so no candidate was run: {why}")

    def around(self, candidate: Candidate, kind: str) -> "_Sandboxed":
        return _Sandboxed(self, candidate, kind)

    def command(self, shown: list[Path], has_gpu: bool = False) -> list[str]:
        """Returns what runs a program that can read `shown`, Python and the system's programs."""
        words = [self._program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        words += ["--proc", "/proc", "--dev", "/dev", "--size", str(self.memory), "--tmpfs", SCRATCH]
        for path in dict.fromkeys(map(str, (*_installed(), *shown))):
            words += ["--ro-bind-try", path, path]
        for device in map(str, Path("/dev").glob("nvidia*") if has_gpu else ()):
            words += ["--dev-bind", device, device]
        return [
            *words,
            "--remount-ro",
            "/dev",
            "--remount-ro",
            "/proc",
            "--remount-ro",
            "/",
            "--chdir",
            SCRATCH,
        ]


@dataclass(frozen=True)
class _Sandboxed:
    sandbox: Sandbox
    candidate: Candidate
    kind: str

    def start(self, entry: str, channel: int, log: int) -> Callable[[], int]:
        path = [str(Path(harness.__file__).resolve().parents[1]), *search_path_without(Path.cwd())]
        program = _PROGRAM.format(
            path=path,
            memory=self.sandbox.memory,
            entry=entry,
            kind=self.kind,
            channel=channel,
            log=log,
            scratch=SCRATCH,
        )
        environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        environment |= {"HOME": SCRATCH, "USER": "candidate", "OPENBLAS_NUM_THREADS": "1"}
        environment |= {} if self.kind == "cuda" else {"CUDA_VISIBLE_DEVICES": ""}
        environment["HARNESS_CACHE_DIR"] = str(cache_folder().parent)  # to read torch's headers, precompiled
        shown = [cache_folder(), self.candidate.folder or self.candidate.file]
        command = self.sandbox.command(shown, self.kind == "cuda")
        process = subprocess.Popen(
            [*command, sys.executable, "-u", "-P", "-c", program],
            pass_fds=[channel, log],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
        )

        def kill() -> int:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)  # one that has just died is told of by its exit code
            process.kill()
            code = process.wait()
            return 128 - code if 128 < code < 128 + signal.NSIG else code  # as bubblewrap reports a signal

        return kill


def _installed() -> Iterator[Path]:
    """Yields what Python, torch and the compilers need to read."""
    yield from map(Path, _SYSTEM)
    yield from (Path("/etc", name) for name in _OF_ETC)
    yield from map(Path, (sys.prefix, sys.base_prefix, *site.getsitepackages()))
    yield Path(sys.executable).resolve()
    yield Path(harness.__file__).resolve().parent
    for name in ("CUDA_HOME", "LD_LIBRARY_PATH"):
        yield from map(Path, filter(os.path.isabs, os.environ.get(name, "").split(os.pathsep)))
    yield from (Path(entry) for entry in sys.path if entry.endswith("-packages"))
