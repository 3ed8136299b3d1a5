"""Turns the exceptions of Triton's compiler into one type, with the line of the user's file."""

import ast
import gc
import linecache
import traceback
from collections.abc import Iterator
from pathlib import Path

import triton
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import JITCallable

from harness.errors import CompileError, SourceLine

TRITON_FOLDER = f"{Path(triton.__file__).parent}/"


def translated(error: BaseException) -> CompileError | None:
    """Returns None for an exception that is not the compiler's. The result's `__cause__` is the root one."""
    if not isinstance(error, CompilationError | OutOfResources | PTXASError) and not _left_compiling(error):
        return None
    *_, root = chain = list(_chain(error))
    lines = (_line_of(link) for link in reversed(chain) if isinstance(link, CompilationError))
    line = next(filter(None, lines), None)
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


def _left_compiling(error: BaseException) -> bool:
    """A pass that fails raises a bare `RuntimeError`."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code is triton.compiler.compile.__code__ for frame, _ in frames)


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The front end wraps what went wrong once for each call that led there."""
    yield error
    if type(error) is CompilationError and (inner := error.__cause__ or _hidden_context(error)):
        yield from _chain(inner)


def _hidden_context(error: BaseException) -> BaseException | None:
    return error.__context__ if error.__suppress_context__ else None


def _message(root: BaseException) -> str:
    text = " ".join(((root.error_message or "") if isinstance(root, CompilationError) else str(root)).split())
    if isinstance(root, CompileTimeAssertionFailure):
        return f"static assertion failed ({text})" if text else "static assertion failed"
    if isinstance(root, LookupError) or not text:
        return repr(root)  # a bare key says nothing
    return text.rstrip(".")


def _line_of(error: CompilationError) -> SourceLine | None:
    if not isinstance(error.node, ast.stmt | ast.expr | ast.arg):
        return None
    # The error holds its function's text and nothing else of it, and two files may have equal texts.
    functions = (each for each in gc.get_objects() if issubclass(type(each), JITCallable))
    function = next((each for each in functions if vars(each).get("_src") is error.src), None)
    if function is None:
        return None
    decorators = next(n for n, text in enumerate(function.raw_src) if text.lstrip().startswith("def "))
    number = function.starting_line_number + decorators + error.node.lineno - 1
    return users_line(function.fn.__code__.co_filename, number)
