import pytest

from harness.backends.cuda import CudaKernel

on_both_devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def kernel_from(folder, text, name="kernel", template=(), options=()):
    path = folder / "source.cu"
    path.write_text(text)
    return CudaKernel(path, name, template, options)
