"""An extension, as `torch.utils.cpp_extension` is asked to build it."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.backends.cuda.source import KernelSource


@dataclass(frozen=True)
class Recipe:
    name: str
    sources: tuple[Path, ...]
    cflags: tuple[str, ...]
    cuda_cflags: tuple[str, ...]
    ldflags: tuple[str, ...]
    include_paths: tuple[Path, ...]
    with_cuda: bool

    @cached_property
    def texts(self) -> list[str]:
        """The sources, and the user's headers that they reach."""
        found: dict[Path, str] = {}
        for source in self.sources:
            found |= KernelSource(source, self.name, (), tuple(self.flags_for(source))).texts()
        return [text for file, text in found.items() if file.suffix != ".py"]

    @property
    def key(self) -> object:
        return self, self.texts

    @property
    def link_flags(self) -> list[str]:
        """Those that do not name NVIDIA's libraries."""
        return [
            flag for flag in shlex.split(" ".join(self.ldflags)) if not re.match(r"-l.*(cu|nv|nccl)", flag)
        ]

    def flags_for(self, source: Path) -> list[str]:
        own = ["-D__CUDACC__", *self.cuda_cflags] if source.suffix in (".cu", ".cuh") else self.cflags
        return [
            f"-DTORCH_EXTENSION_NAME={self.name}",
            *own,
            *(f"-I{folder}" for folder in self.include_paths),
        ]

    def names(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for text in self.texts)
