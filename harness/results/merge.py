"""Joining the shards of one run."""

import heapq
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.results.outcome import incompleteness
from harness.results.records import RunInfo
from harness.results.store import ResultWriter, read_results, read_run


def merge_shards(directories: Sequence[Path], out: Path) -> None:
    """Joins the shards of one run into `out`, which is not touched until all of them are checked."""
    if out.resolve() in {directory.resolve() for directory in directories}:
        raise UsageError(f"{out}: --out is one of the shards. Choose another folder.")
    infos = [read_run(directory) for directory in directories]
    for directory, info in zip(directories, infos, strict=True):
        _check_same_run(directory, info, directories[0], infos[0])
    _check_each_once(directories, infos)
    for directory, info in zip(directories, infos, strict=True):
        if why := incompleteness(info, sum(1 for _ in read_results(directory))):
            raise UsageError(f"{directory}: this shard is incomplete: {why}. Finish it with --resume.")

    first = min(infos, key=_shard)
    merged = first.model_copy(deep=True)
    merged.state, merged.selection.shard = "running", None
    merged.planned, merged.started = sum(info.planned for info in infos), min(info.started for info in infos)
    with ResultWriter(out, merged) as writer:
        for result in heapq.merge(*map(read_results, directories), key=lambda result: result.order):
            writer.append(result)
        writer.finish("complete", max(info.seconds for info in infos))


def _shard(info: RunInfo) -> tuple[int, int]:
    return info.selection.shard or (1, 1)


def _identity(info: RunInfo) -> dict[str, Any]:
    """What the shards of one run share. Their machines may differ in CPU model and Python release."""
    return {
        "number of shards": _shard(info)[1],
        "device": info.device.name if info.device.kind == "cuda" else "cpu",
        "commit": info.commit,
        **{f"{name} version": version for name, version in info.versions.items() if name != "python"},
        "-k": info.selection.keyword,
        **{
            f"--{name}": getattr(info.selection, name)
            for name in ("probe", "seed", "oracle", "strict", "unrounded", "sanitize")
        },
        "set of points": info.selection.digest,
    }


def _check_same_run(directory: Path, info: RunInfo, first_directory: Path, first: RunInfo) -> None:
    own, expected = _identity(info), _identity(first)
    for name in expected | own:
        if own.get(name) != expected.get(name):
            found = f"its {name} is {own.get(name)!r}, not {expected.get(name)!r}"
            raise UsageError(f"{directory}: this shard is from another run than {first_directory}: {found}.")


def _check_each_once(directories: Sequence[Path], infos: Sequence[RunInfo]) -> None:
    total = _shard(infos[0])[1]
    seen: dict[int, Path] = {}
    for directory, info in zip(directories, infos, strict=True):
        index = _shard(info)[0]
        if index in seen:
            raise UsageError(f"shard {index}/{total} is repeated: in {seen[index]} and in {directory}.")
        seen[index] = directory
    if missing := [f"{index}/{total}" for index in range(1, total + 1) if index not in seen]:
        raise UsageError(f"missing shard{'s' if len(missing) > 1 else ''} {', '.join(missing)}.")
