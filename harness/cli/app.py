"""The `harness` command: its subcommands, and how errors become exit statuses."""

import gc
import io
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any

import typer
from typer import Option

import harness
from harness.cli import audit, capture, cases, doctor, fuzz, judge, mutate, results, run, shrink
from harness.errors import CaseWarning, Exit, HarnessFault, UsageError

app = typer.Typer(
    help="Check CUDA and Triton kernels against PyTorch eager and float64.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
app.command(context_settings={"allow_interspersed_args": False})(capture.capture)
app.command("import")(judge.import_case)
app.command("list")(cases.list_points)
_ON_KERNELS = (cases.new, fuzz.fuzz, mutate.mutate, audit.audit, shrink.shrink, judge.judge)
_ON_RESULTS = (results.report, results.merge, results.accept, results.gate)
for command in (*_ON_KERNELS, *_ON_RESULTS, doctor.doctor, cases.ops, cases.schema):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"kernel-harness {harness.__version__}")
        raise typer.Exit


Version = Annotated[bool, Option("--version", callback=_print_version, help="Show the version and exit.")]


@app.callback()
def _options(context: typer.Context, version: Version = False) -> None:
    context.with_resource(_slips_shown_plainly())
    if context.invoked_subcommand in ("list", "gate"):
        # They hold no tensors, and frequent collections would take up to a fifth of their time.
        context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(100_000)


@contextmanager
def _slips_shown_plainly() -> Iterator[None]:
    """Prints a warning about a case as its errors are printed: with its own place, and not Python's."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *others: Any, **keywords: Any) -> None:
        if issubclass(category, CaseWarning):
            print(message, file=sys.stderr)
        else:
            usual(message, category, *others, **keywords)

    with warnings.catch_warnings(action="default", category=CaseWarning):
        warnings.showwarning = show
        yield


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="harness")
    except UsageError as error:
        print(error if error.is_labelled else f"error: {error}", file=sys.stderr)
        sys.exit(Exit.USAGE)
    except HarnessFault as fault:
        print(f"error: {fault}", file=sys.stderr)
        sys.exit(Exit.INTERNAL)
    except Exception:
        traceback.print_exc()
        whose = "a fault in kernel-harness itself, not in the case or the kernel"
        print(f"error: this is {whose}", file=sys.stderr)
        sys.exit(Exit.INTERNAL)
