"""Turns a point's rows into its result. No torch, as the parent does this for a worker that died."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from harness.case.point import Point
from harness.results.records import FAILING, Device, PointResult, Row


def point_result(point: Point, rows: list[Row], backend: str, **figures: Any) -> PointResult:
    return PointResult(
        id=point.id,
        case=point.case.name,
        op=point.case.op,
        dtype=point.dtype,
        shape=point.shape,
        dims={name: list(size) if isinstance(size, tuple) else size for name, size in point.dims.items()},
        params=dict(point.params),
        seed=point.seed,
        probe=point.probe.name if point.probe else "",
        backend=backend,
        file=shown(point.origin.path),
        line=point.origin.line,
        inputs_digest=_inputs_digest(point),
        rows=_with_known_failures(point, rows, "cuda" if backend == "cuda" else "cpu"),
        **figures,
    )


def shown(path: Path | str) -> str:
    """Relative to the working directory where it lies below it."""
    return os.path.abspath(path).removeprefix(str(Path.cwd()).rstrip(os.sep) + os.sep)  # noqa: PTH100 (keeps links)


def rerun_command(point: Point, options: Iterable[str] = ()) -> str:
    file = shown(point.origin.path)
    words = ["harness", "run", f"./{file}" if file.startswith("-") else file, "-k", point.id]
    words += ["--seed", str(point.seed)] if point.seed else []
    return shlex.join([*words, *(["--probe"] if point.probe else []), *options])


def unmet_requirement(point: Point, device: Device) -> str:
    requires = point.requires
    if requires.cuda and device.kind != "cuda":
        return "requires cuda"
    if requires.capability and (device.capability or (0, 0)) < requires.capability:
        return "requires compute capability {}.{}".format(*requires.capability)
    return next((f"requires {package}" for package in requires.packages if not _is_installed(package)), "")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@cache
def _is_installed(package: str) -> bool:
    requirement = Requirement(package)
    module = requirement.name.replace("-", "_").partition(".")[0]
    if find_spec(module) is None:
        return False
    if not requirement.specifier:
        return True
    for distribution in (module, *metadata.packages_distributions().get(module, ())):
        with suppress(metadata.PackageNotFoundError):
            return requirement.specifier.contains(metadata.version(distribution), prereleases=True)
    return False


def _inputs_digest(point: Point) -> str:
    """Only keys that differ from their defaults count, so that a new key leaves old digests alone."""
    case = point.case
    specs = {
        name: (
            point.sizes(spec.shape),
            spec.model_dump(exclude_defaults=True, exclude={"shape", "layout", "requires_grad", "optional"}),
        )
        for name, spec in case.inputs.items()
    }
    upstream = {
        name: spec.model_dump(exclude_defaults=True, include={"upstream"})
        for name, spec in filter(None, case.outputs)
    }
    described = [
        specs,
        {name: spec for name, spec in upstream.items() if spec},
        point.params,
        point.layouts,
        sorted(point.absent),
        case.setup,
    ]
    # Folders are left out, since a checkout may lie anywhere.
    return digest(re.sub(r'"/[^"]*/', '"', json.dumps(described, sort_keys=True, default=str)))


def _with_known_failures(point: Point, rows: list[Row], device: str) -> list[Row]:
    for known in point.case.known_failures:
        if known.device not in (None, device):
            continue
        covered = [point.matches(known.match, row.tensor or None) for row in rows]
        failed = [
            is_covered and row.status in (*FAILING, "xfail") and row.cause not in ("case", "internal")
            for row, is_covered in zip(rows, covered, strict=True)
        ]
        rows = [
            row.model_copy(update={"status": "xfail", "reason": f"{known.reason} ({row.reason})"})
            if fails and row.status != "xfail"
            else row
            for row, fails in zip(rows, failed, strict=True)
        ]
        compared = any(is_covered and row.stats for row, is_covered in zip(rows, covered, strict=True))
        if compared and not any(failed) and (point.probe is None or "probe" in known.match):
            rows.append(
                Row(
                    status="warn",
                    cause="fixed",
                    reason=f"listed under known_failures, but it passes: {known.reason}",
                )
            )
    return rows
