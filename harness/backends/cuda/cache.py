"""Compiled kernels on disk, shared between processes."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from harness.errors import UsageError

FORMAT_VERSION = 1

# Each hears True when a build begins and False when it ends. A worker stops the point's clock meanwhile.
build_listeners: list[Callable[[bool], None]] = []
_scratch: list[Path] = []


def cache_folder() -> Path:
    return _scratch[-1] if _scratch else _users_folder()


@contextmanager
def building_in(scratch: Path) -> Iterator[None]:
    """Has the block put its new builds in another folder. It still finds those in the user's."""
    _scratch.append(scratch / "cuda")
    try:
        yield
    finally:
        _scratch.pop()


def _users_folder() -> Path:
    root = os.environ.get("HARNESS_CACHE_DIR")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(root or user_cache / "kernel-harness").absolute() / f"cuda-v{FORMAT_VERSION}"


def cached(key: object, build: Callable[[Path], None]) -> Path:
    """Returns this key's folder, which `build` fills the first time. It appears whole or not at all."""
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    entry = (_users_folder() if (_users_folder() / name).is_dir() else cache_folder()) / name
    if not entry.is_dir():
        with building():
            _fill(entry, build)
    return entry


@contextmanager
def building() -> Iterator[None]:
    """Tells the listeners that the block waits for a compiler."""
    for listener in build_listeners:
        listener(True)
    try:
        yield
    finally:
        for listener in build_listeners:
            listener(False)


def _fill(entry: Path, build: Callable[[Path], None]) -> None:
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        # A second process waits for the first one's result instead of compiling it again.
        lock = FileLock(entry.with_suffix(".lock")).acquire()
    except OSError as error:
        raise UsageError(
            f"cannot write compiled kernels to {entry.parent} ({error.strerror}); set HARNESS_CACHE_DIR"
        ) from error
    with lock:
        if not entry.is_dir():
            with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
                unfinished = Path(scratch, "entry")
                unfinished.mkdir()
                build(unfinished)
                unfinished.rename(entry)
