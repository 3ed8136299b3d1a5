"""Turns the exceptions of Triton's compiler into one type, with the line of the user's file."""

import ast
import gc
import linecache
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import triton
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import JITCallable

from harness.errors import CompileError, SourceLine

TRITON_FOLDER = f"{Path(triton.__file__).parent}/"
# These raise a bare RuntimeError: for a pass that fails, and for a call of a plain Python function.
_COMPILING, _HASHING = triton.compiler.compile.__code__, JITCallable.cache_key.fget.__code__


def translated(error: BaseException) -> CompileError | None:
    """Returns None for an exception that is not the compiler's. The result's `__cause__` is the root one."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_typed = isinstance(error, CompilationError | OutOfResources | PTXASError)
    if not is_typed and not any(frame.f_code in (_COMPILING, _HASHING) for frame in frames):
        return None
    *_, root = chain = list(_chain(error))
    lines = (_line_of(link) for link in reversed(chain) if isinstance(link, CompilationError))
    line = next(filter(None, lines), None) or _line_being_hashed(frames)
    result = refusal(_message(root), line)
    result.__cause__ = root
    return result


def refusal(why: str, line: SourceLine | None, log: str = "") -> CompileError:
    place = f", at {line.quoted}" if line else ""
    return CompileError(f"the kernel does not compile: {why}{place}\n{log}".rstrip(), line)


def users_line(file: str, number: int) -> SourceLine | None:
    """Returns None for a line of Triton's own library."""
    if file.startswith(TRITON_FOLDER):
        return None
    return SourceLine(file, number, linecache.getline(file, number).strip())


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The front end wraps what went wrong once for each call that led there."""
    yield error
    if type(error) is CompilationError and (inner := error.__cause__ or _hidden_context(error)):
        yield from _chain(inner)


def _hidden_context(error: BaseException) -> BaseException | None:
    return error.__context__ if error.__suppress_context__ else None


def _message(root: BaseException) -> str:
    if isinstance(root, PTXASError) and (first := re.search(r"\berror +: (.*)", str(root))):
        return f"ptxas: {first[1]}"
    text = " ".join(((root.error_message or "") if isinstance(root, CompilationError) else str(root)).split())
    if isinstance(root, CompileTimeAssertionFailure):
        return f"static assertion failed ({text})" if text else "static assertion failed"
    if isinstance(root, LookupError) or not text:
        return repr(root)  # a bare key says nothing
    return text.rstrip(".")


def _line_of(error: CompilationError) -> SourceLine | None:
    # The error holds its function's text and nothing else of it, and two files may have equal texts.
    functions = (each for each in gc.get_objects() if issubclass(type(each), JITCallable))
    function = next((each for each in functions if vars(each).get("_src") is error.src), None)
    return function and _line_in(function, error.node)


def _line_being_hashed(frames: list[FrameType]) -> SourceLine | None:
    functions = [frame.f_locals["self"] for frame in frames if frame.f_code is _HASHING]
    nodes = [frame.f_locals["node"] for frame in frames if "node" in frame.f_code.co_varnames[:2]]
    return _line_in(functions[-1], nodes[-1]) if functions and nodes else None


def _line_in(function: JITCallable, node: object) -> SourceLine | None:
    if not isinstance(node, ast.stmt | ast.expr | ast.arg):
        return None
    decorators = next(n for n, text in enumerate(function.raw_src) if text.lstrip().startswith("def "))
    number = function.starting_line_number + decorators + node.lineno - 1
    return users_line(function.fn.__code__.co_filename, number)
