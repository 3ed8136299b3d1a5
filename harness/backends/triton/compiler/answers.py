"""The compiler's answers, kept in memory and on disk. A refusal is not kept: it is asked for again."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import triton
from triton._C import libtriton

from harness.backends.cuda.cache import building, cache_folder

_known: dict[str, Any] = {}


def remembered(question: object, ask: Callable[[], Any]) -> Any:
    """Returns the answer, which is JSON data. A cache that cannot be used only costs time."""
    name = hashlib.sha256(repr((question, _versions())).encode()).hexdigest()[:32]
    if name not in _known:
        file = cache_folder().with_name("triton") / f"{name}.json"
        with suppress(OSError, ValueError):
            _known[name] = json.loads(file.read_bytes())
        if name not in _known:
            _known[name] = _asked(ask, file)
    return _known[name]


def _asked(ask: Callable[[], Any], file: Path) -> Any:
    with building():
        answer = ask()
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(f".{os.getpid()}")
        unfinished.write_text(json.dumps(answer))
        unfinished.replace(file)
    return answer


@cache
def _versions() -> tuple[object, ...]:
    """Of the compiler and of the questions. Triton's own key reads all 500 MB of its library."""
    questions = sorted(Path(__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in questions)).hexdigest()
    return triton.__version__, Path(libtriton.__file__).stat().st_size, digest
