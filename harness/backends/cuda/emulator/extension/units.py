"""Preprocesses one of an extension's files, as far as that goes without reading any library's header."""

import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from harness.backends.cuda.emulator.build import run_tool
from harness.backends.cuda.emulator.extension.declarations import mentions
from harness.backends.cuda.emulator.extension.libraries import NATIVE, missing_from
from harness.backends.cuda.emulator.widening.syntax import Node, parse
from harness.backends.cuda.source import compile_error
from harness.backends.cuda.toolchain import host_compiler

# A folder with one of these is a library's, though the user has listed it.
_LIBRARY_MARKS = ("cuda_runtime.h", "ATen", "torch/torch.h", "Python.h", "stdio.h", "cutlass", "thrust")


@dataclass(frozen=True)
class Unit:
    nodes: Sequence[Node]
    headers: tuple[str, ...]  # of libraries, as the source spells them

    @property
    def missing(self) -> list[str]:
        return missing_from(self.headers, mentions(self.nodes))


def preprocess(source: Path, flags: Sequence[str]) -> Unit:
    """`flags` are those for the real compiler, of which -D, -U and -I count."""
    version = zip(("MAJOR", "MINOR"), torch.__version__.split("."), strict=False)
    command: list[str | Path] = [
        *(host_compiler(), "-xc++", "-std=c++20", "-nostdinc", "-w", "-include", NATIVE / "macros.h"),
        *(f"-DTORCH_VERSION_{part}={number}" for part, number in version),
        *_preprocessor_flags(flags),
        source,
    ]
    with TemporaryDirectory() as empty:
        command += ["-idirafter", empty]
        try:
            # The user's own files are listed by their full paths, and those that were not found as spelled.
            files = shlex.split(run_tool(*command, "-M", "-MG").replace("\\\n", " "))[1:]
            headers = tuple(dict.fromkeys(name for name in files if name[0] != "/" and ".." not in name))
            for name in headers:
                Path(empty, name).parent.mkdir(parents=True, exist_ok=True)
                Path(empty, name).touch()
            nodes = parse(run_tool(*command, "-E"), lambda file: True)
        except subprocess.CalledProcessError as failure:
            raise compile_error("the extension", failure.stderr) from None
    for token in nodes:
        if token.text in "([{}])" and not token.closer:
            raise compile_error("the extension", f"{place_of(token)}: error: unmatched `{token.text}`")
    return Unit(nodes, headers)


def place_of(token: Node) -> str:
    return ":".join(map(str, token.position or ()))


def _preprocessor_flags(flags: Sequence[str]) -> list[str]:
    words = shlex.split(re.sub(r"(?<!\S)(-[DUI])\s+", r"\1", " ".join(flags)))
    folders = [Path(word[2:]).absolute() for word in words if word.startswith("-I")]
    own = [folder for folder in folders if not any((folder / mark).exists() for mark in _LIBRARY_MARKS)]
    return [*(word for word in words if word.startswith(("-D", "-U"))), *(f"-I{folder}" for folder in own)]
