"""Hands the compilers a mutant of a CUDA kernel from memory, and compares its PTX with the original's."""

import os
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path

from harness.backends.cuda.nvrtc import compile_cubin
from harness.backends.cuda.source import KernelSource
from harness.errors import CompileError, Unsupported
from harness.mutate.cuda.faults import mutants_of
from harness.mutate.records import Likeness, Mutant

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
# Positions, and what exists only to explain them.
_DEBUG = re.compile(r"^\s*\.(loc|file)\b.*\n|\.section\s+\.debug_str\s*\{[^}]*\}", re.MULTILINE)


class CudaBuild:
    """One instantiation of a kernel."""

    def __init__(self, source: KernelSource) -> None:
        self._source = source
        self.key = repr(source)

    @property
    def mutants(self) -> list[Mutant]:
        return _mutants(self._source)

    @contextmanager
    def mutated(self, mutant: Mutant) -> Iterator[KernelSource | None]:
        """Gives the source to launch in this one's place, if the mutant is in it."""
        yield _in_memory(self._source, mutant).source if mutant in self.mutants else None

    def likeness(self, mutant: Mutant) -> Likeness:
        try:
            original, mutated = self._ptx(None), self._ptx(mutant)
        except (CompileError, Unsupported):  # the second without NVRTC
            return "differs"
        if _DEBUG.sub("", original).split() != _DEBUG.sub("", mutated).split():
            return "differs"
        files = re.findall(rf'\.file\s+(\d+)\s+"{re.escape(mutant.file)}"', original)
        return "same" if any(re.search(rf"\s{file} {mutant.line} \d", original) for file in files) else "dead"

    def _ptx(self, mutant: Mutant | None) -> str:
        return compile_cubin(_in_memory(self._source, mutant).source, "sm_90a").ptx.read_text(
            errors="replace"
        )


@cache
def _mutants(source: KernelSource) -> list[Mutant]:
    return mutants_of(_Flattened(source, None).texts, source.expression)


class _Flattened:
    """A source with the user's headers written into it, as any of them may be the mutated one."""

    def __init__(self, source: KernelSource, mutant: Mutant | None) -> None:
        self._folders = [Path(option[2:]) for option in source.options if option.startswith("-I")]
        self._mutant = mutant
        self.texts: dict[Path, str] = {}  # each header before its includer
        self.text = self._expanded(source.path, ())

    def _expanded(self, file: Path, includers: tuple[Path, ...]) -> str:
        text = file.read_text(errors="backslashreplace")
        if self._mutant and self._mutant.file == str(file):
            text = self._mutant.edit.applied(text)

        def inlined(include: re.Match[str]) -> str:
            candidates = (folder / include[1] for folder in (file.parent, *self._folders))
            header = next((each.resolve() for each in candidates if each.is_file()), None)
            if header is None:
                return include[0]
            body = "" if header in (file, *includers) else self._expanded(header, (file, *includers))
            line = text.count("\n", 0, include.start()) + 1
            return f'{body}\n#line {line} "{file}"\n'

        # The guard goes round the whole, and the blank keeps the lines in place.
        whole = f'#line 1 "{file}"\n' + _INCLUDE.sub(inlined, _ONCE.sub("", text))
        self.texts.setdefault(file, text)
        guard = f"HARNESS_ONCE_{sha256(bytes(file)).hexdigest()[:12]}"
        return f"#ifndef {guard}\n#define {guard}\n{whole}\n#endif" if _ONCE.search(text) else whole


class _MemoryFile:
    """A file with no name on any disk, which g++ and NVRTC open through /proc."""

    def __init__(self, source: KernelSource, mutant: Mutant | None) -> None:
        text = _Flattened(source, mutant).text.encode()
        descriptor = os.memfd_create("mutant")
        weakref.finalize(self, os.close, descriptor)
        os.write(descriptor, text)
        # Descriptors are reused, so the path alone does not tell one mutant from the next.
        options = (*source.options, f"-DHARNESS_MUTANT_{sha256(text).hexdigest()[:12]}")
        self.source = replace(source, path=Path(f"/proc/{os.getpid()}/fd/{descriptor}"), options=options)


_in_memory = lru_cache(maxsize=256)(_MemoryFile)
