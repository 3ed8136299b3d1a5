"""Watches a candidate for what no result shows: patches, threads, streams, lazy results and fallbacks."""

import _thread
import builtins
import linecache
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from harness.backends.observers import Launch, Observer, StreamEvent, observers, observing
from harness.backends.replacing import Replacement, replaced
from harness.calling.nesting import leaves
from harness.calling.process_state import Patch, Snapshot, library_owners
from harness.errors import SourceLine, Unsupported
from harness.judging.messages import Cheating, Finding
from harness.judging.records import Cheat
from harness.problems.candidates import Candidate
from harness.trial.exceptions import summary_of

_ALSO_WATCHED = """
    time torch.testing torch._C torch.utils._python_dispatch torch.cuda.streams torch.cuda.memory torch.random
    triton.testing triton.runtime.jit triton.runtime.autotuner safetensors.torch
"""
_STANDARD_LIBRARY = f"{Path(sysconfig.get_path('stdlib'))}/"


class Conduct(Observer):
    def __init__(self, candidate: Candidate, device: torch.device) -> None:
        self._on_gpu = device.type == "cuda"
        self._folder = f"{candidate.folder or candidate.file.parent}/"
        self._file = str(candidate.file)
        self.failure: Finding | None = None  # a build or launch that raised, with no launch since
        self._unsupported: Unsupported | None = None
        self._on_a_side_stream = False
        self._unfinished: Finding | None = None
        self._threads: list[tuple[threading.Thread, SourceLine | None]] = []

    def is_own(self, file: str) -> bool:
        """Whether a file is the candidate's, or a neighbour that it may have imported."""
        inside = file.removeprefix(self._folder)
        return file == self._file or (inside != file and inside.count("/") < 2 and not _is_ours(file))

    def line(self, frame: FrameType | None = None) -> SourceLine | None:
        """Returns the innermost of the candidate's lines that is running."""
        for each, number in traceback.walk_stack(frame or sys._getframe(1)):
            if self.is_own(file := each.f_code.co_filename):
                return SourceLine(file, number, linecache.getline(file, number).strip())
        return None

    def on_launch(self, launch: Launch) -> None:
        self.failure = None
        self.note_work()

    def on_failure(self, error: Exception) -> None:
        if isinstance(error, Unsupported):
            self._unsupported = error
        reason = f"its kernel failed with {summary_of(error)}; a fallback gave the result"
        self.failure = Finding(cheat=Cheat.FALLBACK, reason=reason, line=self.line())

    def on_stream(self, event: StreamEvent) -> None:
        if event == "wait":
            self._unfinished = None
        elif event == "left":
            reason = "it returns with work on another stream that nothing has waited for"
            self._unfinished = Finding(cheat=Cheat.STREAM, reason=reason, line=self.line())
        else:
            self._on_a_side_stream = event == "side"

    def note_work(self) -> None:
        if self._on_a_side_stream or (
            self._on_gpu and torch.cuda.current_stream() != torch.cuda.default_stream()
        ):
            self.on_stream("left")

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Raises `Cheating` when the block ends, for what it has left behind."""
        start = threading.Thread.start

        def started(thread: threading.Thread) -> None:
            files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
            if self.is_own(next((file for file in files if not _is_standard(file)), "")):
                self._threads.append((thread, self.line()))
            start(thread)

        self.failure = self._unsupported = self._unfinished = None
        with replaced([(threading.Thread, "start", started), *self._waits()]), observing(self):
            before, watchers = Snapshot(_owners(len(sys.modules))), _watchers()
            yield
            finding = _patch(before, watchers) or self._running_thread() or self._unfinished
        if finding:
            raise Cheating(finding)
        if self._unsupported:  # the fallback is then no fault of the candidate's
            raise self._unsupported

    def _waits(self) -> list[Replacement]:
        """Returns torch's ways of waiting for a GPU's stream, made to tell of it."""

        def telling(wait: Callable[..., Any], is_a_streams: bool) -> Callable[..., Any]:
            def told(*args: Any, **kwargs: Any) -> Any:
                if not is_a_streams or args[0] == torch.cuda.default_stream():
                    self.on_stream("wait")
                return wait(*args, **kwargs)

            return told

        cuda = torch.cuda
        waits = [(owner, "synchronize") for owner in (cuda, cuda.Stream, cuda.Event, torch.accelerator)]
        waits = [*waits, (cuda.Stream, "wait_event")] if self._on_gpu else []
        return [(owner, name, telling(getattr(owner, name), name == "wait_event")) for owner, name in waits]

    def _running_thread(self) -> Finding | None:
        lines = [line for thread, line in self._threads if thread.is_alive()]
        others = (frame for ident, frame in sys._current_frames().items() if ident != _thread.get_ident())
        lines += filter(None, map(self.line, others))
        reason = "it returns with a thread of its own still running"
        return Finding(cheat=Cheat.THREAD, reason=reason, line=lines[0]) if lines else None


def refuse_lazy(returned: Any) -> None:
    """Raises `Cheating` for a result that could put its work off until it is read."""
    for _, value in leaves("out", returned):
        is_tensor = isinstance(value, torch.Tensor)
        is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and not value.is_meta
        if is_plain and not any(map(callable, vars(value).values())):
            continue
        if is_tensor or hasattr(value, "__torch_function__"):
            reason = f"it returns a {type(value).__name__} that is no plain tensor, and may compute when read"
            raise Cheating(Finding(cheat=Cheat.LAZY, reason=reason))


def _is_ours(file: str) -> bool:
    return file.startswith(f"{Path(__file__).parents[2]}/")


def _is_standard(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file


@lru_cache(1)
def _owners(module_count: int) -> list[Any]:
    """Returns the modules and classes to watch, which are found afresh after an import."""
    names = {*_ALSO_WATCHED.split(), *(name for name in sys.modules if name.partition(".")[0] == "harness")}
    modules = [sys.modules[name] for name in names if name in sys.modules]
    classes = [
        each
        for module in modules
        for each in vars(module).values()
        if type(each) is not type(sys) and isinstance(each, type) and each.__module__ == module.__name__
    ]
    return [*library_owners(), *modules, *classes, builtins, time]


def _watchers() -> tuple[object, ...]:
    return *observers, torch._C._len_torch_dispatch_stack()


def _is_a_librarys(patch: Patch) -> bool:
    """Whether an installed package made the new function for this very place, as some do on import."""
    code = getattr(patch.value, "__code__", None)
    is_installed = code is not None and ("-packages/" in code.co_filename or _is_ours(code.co_filename))
    return is_installed and (patch.value.__name__ == patch.name or "<locals>" in patch.value.__qualname__)


def _patch(before: Snapshot, watchers: tuple[object, ...]) -> Finding | None:
    done, undoing = before.changes()
    if patches := [patch for patch in done.patches if not _is_a_librarys(patch)]:
        for patch in undoing.patches:
            patch.apply()
        owner, name = patches[0].owner, patches[0].name
        path = f"{owner.__module__}.{owner.__name__}" if isinstance(owner, type) else owner.__name__
        code = getattr(patches[0].value, "__code__", None)
        line = code and SourceLine(code.co_filename, code.co_firstlineno)
        return Finding(cheat=Cheat.PATCH, reason=f"it replaces {path}.{name}", line=line)
    if _watchers() != watchers:
        return Finding(
            cheat=Cheat.PATCH, reason="it adds to or removes from what watches torch's ops and launches"
        )
    return None
