"""Writing and reading results.jsonl and run.json, one point at a time."""

import hashlib
import os
import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self, TypeVar

from pydantic import ValidationError

from harness.errors import UsageError
from harness.results.files import REPORTS, RESULTS, RUN, locked, refuse_foreign, refuse_newer, replacing
from harness.results.records import FORMAT_VERSION, PointResult, RunInfo
from harness.text import encodable

Stored = TypeVar("Stored", PointResult, RunInfo)
Share = tuple[float, float]  # of a run's points, from one fraction to another; probes go with their parent
WHOLE: Share = (0.0, 1.0)

_MAX_LINES = 1 << 32
_BUFFER_BYTES = 1 << 16  # several lines
_FORMAT = re.compile(rb'\s*\{\s*"format":\s*(\d+)')
_LABEL = re.compile(r"([A-Za-z_][\w.]*)=(.*?)(?=-[A-Za-z_][\w.]*=|\]$)")
_ORDER = re.compile(rb'"order":\s*(\d+)')


class ResultWriter:
    """Holds a folder for one run. With `keep`, it resumes: earlier points that `keep` accepts stay."""

    def __init__(
        self, directory: Path | str, info: RunInfo, keep: Callable[[PointResult], bool] | None = None
    ) -> None:
        self.directory = Path(directory)
        self.info = info
        self.recorded = 0
        self._keep = keep
        self._path = self.directory / RESULTS

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(locked(self.directory))
            refuse_foreign(self.directory, (RUN, RESULTS, *REPORTS))
            with replacing(self._path) as file:
                for result in self._kept():
                    file.write(_json(result) + "\n")
                    self.recorded += 1
                # Late, so that a damaged line leaves the earlier run as it was; but before the swap, so
                # that a kill never leaves `complete` beside the wrong results.
                self._write_info()
            for name in REPORTS:
                (self.directory / name).unlink(missing_ok=True)
            self._file = stack.enter_context(self._path.open("ab", buffering=0))
            self._release = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._release.close()

    def append(self, result: PointResult) -> None:
        line = memoryview(_json(result).encode() + b"\n")
        end = self._file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            with suppress(OSError):  # readers drop a torn line in any case
                self._file.truncate(end)
            raise UsageError(
                f"{self._path}: cannot write it: {error.strerror}. The {self.recorded} finished points are "
                "safe; make room, then run the same command with --resume."
            ) from error
        self.recorded += 1

    def finish(
        self, state: Literal["interrupted", "complete"], seconds: float, planned: int | None = None
    ) -> None:
        planned = self.info.planned if planned is None else planned
        ending = {"state": state, "seconds": seconds, "planned": planned, "recorded": self.recorded}
        self.info = self.info.model_copy(update=ending)
        self._write_info()

    def _kept(self) -> Iterator[PointResult]:
        if self._keep is None or not self._path.exists():
            return
        seen: set[bytes] = set()
        for result in read_results(self.directory):
            key = point_key(result.id, result.seed)
            if key not in seen and self._keep(result):
                seen.add(key)
                yield result

    def _write_info(self) -> None:
        with replacing(self.directory / RUN) as file:
            file.write(_json(self.info, indent=2) + "\n")


def _json(record: PointResult | RunInfo, indent: int | None = None) -> str:
    try:
        return record.model_dump_json(indent=indent)
    except ValueError:  # a lone surrogate, as in the name of a file that is not UTF-8
        return type(record).model_validate(_escaped(record.model_dump())).model_dump_json(indent=indent)


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escaped, value))
    return encodable(value) if isinstance(value, str) else value


def read_run(directory: Path | str) -> RunInfo:
    path = Path(directory) / RUN
    with _open(path) as file:
        return _parse(RunInfo, file.read(), str(path))


def point_key(point_id: str, seed: int) -> bytes:
    """Returns a digest of a point's id and seed. It is short, since resuming holds one for every point."""
    return hashlib.blake2b(f"{seed}:{point_id}".encode(), digest_size=12).digest()


def read_results(directory: Path | str) -> Iterator[PointResult]:
    """Yields the results in declared order, each point before its probes, however they finished."""
    return _in_order(Path(directory) / RESULTS, WHOLE, partial(_parse, PointResult))


def skim_results(
    directory: Path | str, share: Share = WHOLE, with_maps: bool = False
) -> Iterator[PointResult]:
    """Yields what `read_results` does, sooner. Only fields and properties can be used: see `structs`."""
    import msgspec  # here, so that workers and `harness.check` do not wait for it

    from harness.results.structs import struct_like

    decode: Callable[[bytes], PointResult] = msgspec.json.Decoder(struct_like(PointResult, with_maps)).decode

    def parse(data: bytes, place: str) -> PointResult:
        try:
            if (result := decode(data)).format == FORMAT_VERSION:
                return result
        except (msgspec.DecodeError, ValueError):
            pass
        # Only the model reads other formats and non-finite figures, and says what is wrong with a line.
        return _parse(PointResult, data, place)

    return _in_order(Path(directory) / RESULTS, share, parse)


def _in_order(path: Path, share: Share, parse: Callable[[bytes, str], PointResult]) -> Iterator[PointResult]:
    with _open(path) as file:
        offsets, places = _index(file)
        start, stop = (_next_family(places, round(fraction * len(places))) for fraction in share)
        for _, family in groupby(islice(places, start, stop), key=lambda place: place // _MAX_LINES):
            results = []
            for place in family:
                line = place % _MAX_LINES
                data = os.pread(file.fileno(), offsets[line + 1] - offsets[line], offsets[line])
                results.append(parse(data, f"{path}:{line + 1}"))
            yield from sorted(results, key=lambda result: (result.probe, result.id, result.seed))


def _next_family(places: list[int], position: int) -> int:
    """Returns the first position, from this one on, that does not part a point from its probes."""
    return position and bisect_left(places, (places[position - 1] // _MAX_LINES + 1) * _MAX_LINES)


def _index(file: BinaryIO) -> tuple[Sequence[int], list[int]]:
    """Where each line starts; and, sorted, each point's order and line packed into one number."""
    offsets, places = array("q", [0]), []
    for number, line in enumerate(file):
        offsets.append(offsets[-1] + len(line))
        if line.endswith(b"\n") and not line.isspace():  # a kill or a full disk can tear the last line
            order = _ORDER.search(line)
            places.append(int(order[1] if order else 0) * _MAX_LINES + number)
    places.sort()
    return offsets, places


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb", buffering=_BUFFER_BYTES)
    except OSError as error:
        advice = f" Did you mean {near}?" if (near := _run_near(path.parent)) else ""
        expected = "Expected a folder that `harness run --out` wrote."
        raise UsageError(f"{path}: {error.strerror}. {expected}{advice}") from error


def _run_near(given: Path) -> Path | None:
    """The results folder around a file that was named in its place, or one just inside a folder."""
    with suppress(OSError):
        folders = [given.parent] if given.is_file() else sorted(given.iterdir())
        return next((folder for folder in folders if (folder / RUN).is_file()), None)
    return None


def _parse(model: type[Stored], data: bytes, place: str) -> Stored:
    if version := _FORMAT.match(data):
        refuse_newer(int(version[1]), FORMAT_VERSION, place)
    try:
        return _upgraded(model.model_validate_json(data))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise UsageError(f"{place}: damaged: {field + ': ' if field else ''}{first['msg']}") from None


def _upgraded(stored: Stored) -> Stored:
    """Returns a record in the current format. Format 1 held a point's labels in its id alone."""
    if stored.format == 1 and isinstance(stored, PointResult):
        inside = stored.id.removesuffix(f"@{stored.probe}").removeprefix(stored.case)
        stored.labels = [pair for pair in _LABEL.findall(inside) if pair[0] not in stored.dims]
    stored.format = FORMAT_VERSION
    return stored
