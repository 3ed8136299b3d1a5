"""Turns a point's rows into its result. No torch, as the parent does this for a worker that died."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness.case.inits import Normal
from harness.case.point import Point
from harness.results.records import PointResult, Row
from harness.trial.excerpts import with_excerpt
from harness.trial.waivers import waivers_of
from harness.verdict.point import Observed, decide


def point_result(point: Point, rows: list[Row], backend: str, **figures: Any) -> PointResult:
    return PointResult(
        id=point.id,
        case=point.case.name,
        op=point.case.op,
        dtype=point.dtype,
        shape=point.shape,
        dims={name: list(size) if isinstance(size, tuple) else size for name, size in point.dims.items()},
        params=dict(point.params),
        labels=list(point.labels),
        seed=point.seed,
        probe=point.probe.name if point.probe else "",
        backend=backend,
        file=shown(point.origin.path),
        line=point.origin.line,
        inputs_digest=_inputs_digest(point),
        waivers=waivers_of(point),
        rows=list(map(with_excerpt, rows)),
        **figures,
    )


def stopped_result(point: Point, row: Row, device: str, seconds: float = 0.0) -> PointResult:
    """Returns the result of a point that never ran, or whose worker died."""
    return point_result(point, decide(point, device, Observed(others=[row])), device, seconds=seconds)


def shown(path: Path | str) -> str:
    """Relative to the working directory where it lies below it."""
    return os.path.abspath(path).removeprefix(str(Path.cwd()).rstrip(os.sep) + os.sep)  # noqa: PTH100 (keeps links)


def rerun_command(result: PointResult, flags: Iterable[str] = ()) -> str:
    """Returns the command that runs one point again, quoted for the shell."""
    file = f"./{result.file}" if result.file.startswith("-") else result.file
    words = ["harness", "run", file, "-k", result.id, *(["--seed", str(result.seed)] if result.seed else [])]
    return shlex.join([*words, *(["--probe"] if result.probe else []), *flags])


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _inputs_digest(point: Point) -> str:
    """Returns a digest of what decides the inputs. Defaults are left out, so a new key changes none."""
    case = point.case
    specs = {
        name: (
            point.sizes(spec.shape),
            spec.init.as_written()
            | spec.model_dump(
                exclude_defaults=True,
                exclude={"init", "shape", "layout", "requires_grad", "optional", "accepts"},
            ),
        )
        for name, spec in case.inputs.items()
    }
    upstream = {
        name: {"upstream": spec.upstream and spec.upstream.as_written()}
        for name, spec in filter(None, case.outputs)
        if spec.upstream != Normal()
    }
    described = [
        specs,
        upstream,
        point.params,
        point.layouts,
        sorted(point.absent),
        case.setup,
    ]
    # Folders are left out, since a checkout may lie anywhere.
    return digest(re.sub(r'"/[^"]*/', '"', json.dumps(described, sort_keys=True, default=str)))
