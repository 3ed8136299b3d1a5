"""What the reports say of each point. It waits on disk, as the totals come before it."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from harness.report.changes import with_baseline
from harness.report.junit import point_tests
from harness.report.page.data import packed_lines
from harness.report.page.details import packed_details
from harness.report.table import USUAL_TIERS, csv_rows
from harness.results.changes import Changes
from harness.results.files import RESULTS
from harness.results.records import PointResult
from harness.results.store import WHOLE, Share, read_run, skim_results

_CHUNK_POINTS = 25  # more would fall out of the processor's cache, and fewer would compress worse
_LARGE_BYTES = 32 << 20  # of results, below which a second process would not pay for its start
# The first process takes less, as it also summarises the second's share.
_FIRST_SHARE, _SECOND_SHARE = (0.0, 0.41), (0.41, 1.0)


class Draft(NamedTuple):
    """A chunk of points, as each report has them."""

    table: str
    tests: list[str]
    lines: str
    details: str


class Drafts:
    """Iterates over a run's drafts, once `results` has been read to its end."""

    def __init__(self, directory: Path, changes: Changes | None, resources: ExitStack) -> None:
        self._directory, self._changes, self._resources = directory, changes, resources
        self._spools: list[IO[bytes]] = []

    def results(self) -> Iterator[PointResult]:
        """Yields the results while it drafts them. A second process drafts part of a large run."""
        directory, changes, first = self._directory, self._changes, self._spool()
        if not (path := directory / RESULTS).is_file() or path.stat().st_size < _LARGE_BYTES:
            yield from _drafting(directory, changes, WHOLE, first)
            return
        command = [
            sys.executable,
            "-P",
            "-m",
            __name__,
            str(directory),
            *([changes.baseline] if changes else []),
        ]
        quiet, second = subprocess.DEVNULL, self._spool()
        process = self._resources.enter_context(
            subprocess.Popen(command, stdin=quiet, stdout=second, stderr=quiet)
        )
        self._resources.callback(process.kill)
        yield from _drafting(directory, changes, _FIRST_SHARE, first)
        yield from with_baseline(skim_results(directory, _SECOND_SHARE), changes)
        if process.wait():  # whatever stopped it, such as a damaged line, is met again and told here
            second.truncate(second.seek(0))
            _draft_second_share(directory, changes, second)

    def __iter__(self) -> Iterator[Draft]:
        for spool in self._spools:
            spool.seek(0)
            with suppress(EOFError):
                while True:
                    yield Draft(*pickle.load(spool))

    def _spool(self) -> IO[bytes]:
        self._spools.append(self._resources.enter_context(TemporaryFile(dir=self._directory)))  # noqa: SIM115
        return self._spools[-1]


def _drafting(
    directory: Path, changes: Changes | None, share: Share, spool: IO[bytes]
) -> Iterator[PointResult]:
    info = read_run(directory)
    results = with_baseline(skim_results(directory, share, with_maps=True), changes)
    while chunk := list(islice(results, _CHUNK_POINTS)):
        details = packed_details(chunk, len(chunk) / max(info.planned, info.recorded, len(chunk)))
        tests = point_tests(chunk, info.selection.strict)
        pickle.dump((csv_rows(chunk, USUAL_TIERS), tests, packed_lines(chunk), details), spool)
        yield from chunk


def _draft_second_share(directory: Path, changes: Changes | None, spool: IO[bytes]) -> None:
    for _ in _drafting(directory, changes, _SECOND_SHARE, spool):
        pass


if __name__ == "__main__":
    _draft_second_share(Path(sys.argv[1]), Changes(sys.argv[2]) if sys.argv[2:] else None, sys.stdout.buffer)
