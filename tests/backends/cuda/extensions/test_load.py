"""`load`, on one extension with the ways in which host code commonly reaches its kernels."""

from pathlib import Path

import pytest
import torch
from support.cuda_sources import on_both_devices
from support.trials import causes, maths_of, reasons, run
from torch.utils.cpp_extension import load

from harness.backends.pose import posing_as_cuda
from harness.calling.isolation import isolated

SOURCES = [Path(__file__).parent / "assorted" / name for name in ("bindings.cpp", "kernels.cu")]
SHAPE = {"rows": 5, "cols": 70}


def ops():
    return load("assorted", SOURCES, extra_cuda_cflags=["-O3"])


def through_torch_ops(x, skipped=0):
    ops()
    return torch.ops.assorted.doubled(x, 64, 0, skipped)


def forward(kernel, reference=lambda x: 2 * x, **keys):
    return run(kernel, reference, shape=SHAPE, **{"backward": False, **keys})


def leaky(x):
    return torch.nn.functional.leaky_relu(x, 0.25)


# The kernel, its reference, its launches, and why it has no unrounded form on a CPU.
RIGHT = {
    "cudaMemset and atomics": (
        lambda x: ops().column_sums(x.t().contiguous().t()),
        lambda x: x.sum(0),
        1,
        "",
    ),
    "constants and a struct": (
        lambda x: ops().polynomial(x, [1, 0.5, 2]),
        lambda x: 1 + x * (0.5 + 2 * x),
        1,
        "keeps `terms` in __constant__",
    ),
    "accessors": (lambda x: ops().transposed(x), lambda x: x.t().contiguous(), 1, ""),
    "cudaMalloc and overloads": (
        lambda x: ops().centred(x, True),
        lambda x: x - x.mean(1, keepdim=True),
        6,
        "parameter `mean` points to another type",
    ),
    "an address from Python": (
        lambda x: ops().doubled_at(torch.empty_like(x), x.data_ptr()),
        lambda x: 2 * x,
        1,
        "",
    ),
    "TORCH_LIBRARY": (through_torch_ops, lambda x: 2 * x, 1, ""),
}


@on_both_devices
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes_and_its_launches_are_counted(name, device):
    kernel, reference, launches, no_form = RIGHT[name]
    result = forward(kernel, reference, device=device)
    assert causes(result) <= {"nondeterministic"} and result.status != "fail", reasons(result)  # from atomics
    assert (result.backend, result.launches) == ("cuda" if device == "cuda" else "cuda-emulator", launches)
    if no_form or device == "cuda":
        assert maths_of(result) == ("skip", "no-unrounded-form")
        assert device == "cuda" or no_form in reasons(result)
    else:
        assert maths_of(result)[0] == "pass", reasons(result)


@on_both_devices
def test_an_autograd_function_in_cpp_launches_in_both_passes(device):
    result = forward(lambda x: ops().activated(x), leaky, device=device, backward=True)
    assert (result.status, result.launches) == ("pass", 2), reasons(result)


@on_both_devices
def test_cublas_multiplies(device):
    result = forward(lambda x: ops().gram(x, 70), lambda x: x @ x.t(), device=device)
    assert result.status == "pass", reasons(result)


def test_a_process_with_new_operators_is_kept_from_other_cases(monkeypatch):
    monkeypatch.setattr(torch.ops, "loaded_libraries", set())
    with isolated() as isolation, posing_as_cuda():
        load("assorted", SOURCES, extra_cuda_cflags=["-O3"], is_python_module=False)
    assert isolation.changed


def test_kernels_take_torchs_half():
    result = forward(lambda x: ops().activated(x), leaky, dtype="float16")
    assert (result.status, maths_of(result)[0]) == ("pass", "pass"), reasons(result)


@on_both_devices
@pytest.mark.parametrize("kernel", [lambda x: ops().doubled(x, 64, 0, 1), lambda x: through_torch_ops(x, 1)])
def test_what_host_code_allocates_is_poisoned(kernel, device):
    result = forward(kernel, device=device)
    assert result.status == "fail" and "unwritten" in causes(result), reasons(result)


def test_memory_from_cuda_malloc_is_poisoned():
    result = forward(lambda x: ops().centred(x, False), lambda x: x - x.mean(1, keepdim=True))
    assert result.status == "fail" and "350 of 350 elements" in reasons(result)


@pytest.mark.parametrize(
    ("kernel", "status", "said"),
    [
        (lambda x: ops().doubled(x[0], 64, 0, 0), "error", "RuntimeError: x has 1 axes"),
        (lambda x: ops().doubled(x[:0], 64, 0, 0), "error", "CUDA error: invalid configuration"),
        (lambda x: ops().doubled(x, 512, 0, 0), "error", "larger than its __launch_bounds__(256)"),
        (lambda x: ops().doubled(x, 64, 50_000, 0), "error", "unless cudaFuncSetAttribute asks"),
        (lambda x: ops().polynomial(x, [1, 2, 3, 4], 1), "fail", "overruns the 12 of `terms`"),
        (
            lambda x: ops().doubled_at(torch.empty_like(x), id(x)),
            "fail",
            "load of 4 bytes outside every tensor",
        ),
        (lambda x: through_torch_ops(x, -1), "fail", "the nearest is `x` of shape (5, 70), at offset 350"),
        (lambda x: ops().gram(x, 71), "fail", "matrix A reaches 16 bytes past the end"),
        (lambda x: ops().with_inline_ptx(x), "skip", "cannot run inline PTX"),
    ],
)
def test_what_a_gpu_would_refuse_or_the_emulator_cannot_run_is_said(kernel, status, said):
    result = forward(kernel)
    assert result.status == status and said in reasons(result), reasons(result)
