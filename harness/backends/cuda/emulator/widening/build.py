"""Compiles the widened runtime once, and each widened kernel into a library that links to it."""

import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.backends.cuda.cache import cached
from harness.backends.cuda.emulator import build as ordinary
from harness.backends.cuda.emulator.build import host_options, include_flags, link, run_tool
from harness.backends.cuda.emulator.sites import lines_of_sites
from harness.backends.cuda.emulator.widening.reach import reachable
from harness.backends.cuda.emulator.widening.rewrite import PREFIX, Rewriter
from harness.backends.cuda.emulator.widening.syntax import parse, unparse
from harness.backends.cuda.source import KernelSource, shipped_texts
from harness.backends.cuda.toolchain import host_compiler
from harness.backends.rounding import NoUnroundedForm
from harness.errors import SourceLine, Unsupported

_NATIVE = Path(__file__).parent / "native"
# With -fplt each call to the runtime has a relocation of its own, by which _step_sites finds it.
_FLAGS = [*ordinary.KERNEL_FLAGS, "-fplt", "-ftrack-macro-expansion=0"]
_RELOCATION_TO_RETURN = 4  # bytes, on x86-64 and on AArch64


@dataclass(frozen=True)
class WidenedBuild:
    library: Path
    sites: dict[SourceLine, list[int]]  # where each of the user's lines may round
    literals: list[float]


def widened_build(source: KernelSource, moved: Mapping[float, float]) -> WidenedBuild:
    """Builds the kernel, with the literals in `moved` replaced, or finds it in the cache."""
    try:
        runtime = cached((ordinary.runtime_key(), shipped_texts(_NATIVE), _FLAGS), _build_runtime)
    except Unsupported as missing:  # a machine with a GPU need not have g++
        raise NoUnroundedForm(str(missing)) from None
    key = (source, source.texts(), runtime, _rewriter_texts(), sorted(moved.items()))
    try:
        entry = cached(key, lambda to: _build_kernel(source, moved, runtime, to))
    except subprocess.CalledProcessError as failure:
        raise _refusal(source, failure.stderr) from None
    found = json.loads((entry / "kernel.json").read_text())
    sites: dict[SourceLine, list[int]] = {}
    for site, file, number in found["sites"]:
        sites.setdefault(SourceLine(file, number), []).append(site)
    return WidenedBuild(entry / "kernel.so", sites, found["literals"])


@cache
def _rewriter_texts() -> list[str]:
    return [file.read_text() for file in sorted(Path(__file__).parent.glob("*.py"))]


def _build_runtime(folder: Path) -> None:
    sources = {file.name: file for native in (ordinary.NATIVE, _NATIVE) for file in native.glob("*.cpp")}
    ordinary.build_runtime(folder, _NATIVE / "prelude.h", sorted(sources.values()), _FLAGS)
    declared = run_tool(host_compiler(), *_FLAGS, *include_flags(folder), "-E", "-P", _NATIVE / "prelude.h")
    (folder / "names.json").write_text(json.dumps(sorted(set(re.findall(rf"\b{PREFIX}(\w+)", declared)))))


def _build_kernel(source: KernelSource, moved: Mapping[float, float], runtime: Path, folder: Path) -> None:
    entry, widened, compiled = folder / "entry.cpp", folder / "kernel.ii", folder / "kernel.o"
    entry.write_text(f'#include "all.h"\n#include "{source.path}"\nUNROUNDED_ENTRY({source.expression})\n')
    compiler = [host_compiler(), *_FLAGS, *host_options(source), *include_flags(runtime)]
    preprocessed = run_tool(*compiler, "-E", "-fpch-preprocess", entry)

    files = {entry.resolve(), *source.texts()}
    is_users = cache(lambda name: Path(name).resolve() in files)
    names = set(json.loads((runtime / "names.json").read_text()))
    rewriter = Rewriter(names, lambda value: moved.get(value, value))
    nodes = reachable(
        parse(preprocessed, is_users), {"emulator_launch", "emulator_describe", "emulator_pointees"}
    )
    widened.write_text(unparse(rewriter.rewrite(nodes)))

    run_tool(*compiler, "-c", widened, "-o", compiled)
    link(compiled, runtime, ["-Wl,--emit-relocs"])
    found = {"sites": _step_sites(folder / "kernel.so"), "literals": sorted(rewriter.literals)}
    (folder / "kernel.json").write_text(json.dumps(found))


def _step_sites(library: Path) -> list[tuple[int, str, int]]:
    """Returns each call to `emulator_step`: its return address, and the user's file and line."""
    relocations = run_tool("readelf", "--relocs", "--wide", library)
    offsets = re.findall(r"^([\da-f]+) .* emulator_step\b", relocations, flags=re.MULTILINE)
    sites = [int(offset, 16) + _RELOCATION_TO_RETURN for offset in offsets]
    located = zip(sites, lines_of_sites(library, sites), strict=True)
    return [(site, lines[0].file, lines[0].number) for site, lines in located if lines]


def _refusal(source: KernelSource, log: str) -> NoUnroundedForm:
    """Turns g++'s first error into a refusal, at the user's line that is nearest to it."""
    error = re.search(
        r"^.*(?:error:|Error:|undefined reference) *(?:static assertion failed: )?(.*)", log, re.M
    )
    reason = error[1].replace(PREFIX, "") if error else log.strip()
    around = f"{error[0]}\n{log[: error.start()]}" if error else log
    places = re.findall(r"^(/[^:\n]+):(\d+):", around, flags=re.MULTILINE)
    files = source.texts()
    lines = (SourceLine(file, int(number)) for file, number in places if Path(file).resolve() in files)
    return NoUnroundedForm(f"{source.expression} does not build in float64: {reason}", next(lines, None))
