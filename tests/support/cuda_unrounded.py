import torch

from harness.backends.cuda.emulator.unrounded import UnroundedKernel
from harness.backends.cuda.geometry import Geometry
from harness.backends.cuda.source import KernelSource
from harness.backends.rounding import Rounding


class Unrounded:
    """A kernel's unrounded form, launched as a CudaKernel is."""

    def __init__(self, path, name="kernel", template=(), options=()):
        self.kernel = UnroundedKernel(KernelSource.of(path, name, template, options))

    @classmethod
    def of_text(cls, folder, text, name="kernel", template=()):
        (folder / "source.cu").write_text(text)
        return cls(folder / "source.cu", name, template)

    def launch(self, grid, block, args, shared_bytes=0, dtypes=None, **rounding):
        geometry = Geometry.of("kernel", grid, block, shared_bytes)
        return self.kernel.launch(geometry, args, Rounding(**rounding), dtypes)


def doubles(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def distance(result, expected):
    return float((result - expected).norm() / expected.norm())
