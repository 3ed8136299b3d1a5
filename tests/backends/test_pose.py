"""The CPU poses as a GPU to a kernel's wrapper, and to nobody else."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from support.runs import case, results_in, run_command, write_project
from support.trials import causes, maths_of, reasons, run, with_backward
from torch.utils import _triton
from torch.utils.checkpoint import checkpoint

import harness
from harness.backends.pose import posing_as_cuda

HAS_GPU = torch.cuda.is_available()
CUDA = torch.device("cuda", 0)
SMALL = {"rows": 4, "cols": 8}


@triton.jit
def _scale(x, out, n, FACTOR: tl.constexpr):
    at = tl.arange(0, 256)
    tl.store(out + at, tl.load(x + at, mask=at < n) * FACTOR, mask=at < n)


def scaled(x, factor):
    out = torch.empty(x.shape, dtype=x.dtype, device="cuda")
    _scale[(1,)](x.contiguous(), out, x.numel(), factor)
    return out


def double(x):
    assert (x.is_cuda, x.device.type, torch.cuda.is_available()) == (False, "cpu", HAS_GPU)
    return x * 2


def dispatching(forward, backward):
    """A wrapper whose CPU fallback is always right."""
    return with_backward(
        lambda x: scaled(x, forward) if x.is_cuda else x * 2,
        lambda x, upstream: scaled(upstream, backward) if upstream.device.type == "cuda" else upstream * 2,
    )


def failed(result):
    return {row.tensor for row in result.rows if row.status == "fail"}


def test_a_right_gpu_path_passes_as_an_interpreted_run_and_has_an_unrounded_form():
    result = run(dispatching(2.0, 2.0), double, shape=SMALL)
    assert (result.status, result.backend, result.launches) == ("pass", "triton-interpreter", 2)
    assert maths_of(result)[0] == maths_of(result, "grad.x")[0] == "pass"


@pytest.mark.parametrize(("factors", "wrong"), [((3.0, 2.0), "out"), ((2.0, 3.0), "grad.x")])
def test_a_right_fallback_does_not_hide_a_wrong_gpu_path(factors, wrong):
    assert failed(run(dispatching(*factors), double, shape=SMALL)) == {wrong}


def test_a_case_may_ask_for_the_cpu_path():
    result = run(dispatching(3.0, 3.0), double, shape=SMALL, pose=False)
    assert (result.status, result.backend) == ("pass", "cpu")


def test_check_poses_too():
    harness.check(dispatching(2.0, 2.0), double, torch.randn(8))
    with pytest.raises(AssertionError, match=r"grad\.x"):
        harness.check(dispatching(2.0, 3.0), double, torch.randn(8))
    harness.check(dispatching(2.0, 3.0), double, torch.randn(8), pose=False)


def test_plain_torch_that_asks_for_a_gpu_is_recorded_as_run_on_the_cpu():
    result = run(lambda x: x.cuda() * torch.full((), 2.0, device="cuda"), double, shape=SMALL)
    assert (result.status, result.backend) == ("pass", "cpu")


@pytest.mark.parametrize(("factor", "status"), [(2.0, "pass"), (3.0, "fail")])
def test_a_custom_op_runs_its_cuda_body(factor, status):
    @torch.library.custom_op(f"posed::scale_{status}", mutates_args=(), device_types="cuda")
    def op(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return scaled(x, factor)

    op.register_kernel("cpu", lambda x: x * 2)
    op.register_autograd(lambda ctx, upstream: scaled(upstream, 2.0))
    result = run(lambda x: op(x), lambda x: op(x), shape=SMALL, backward=False)
    assert (result.status, result.backend) == (status, "triton-interpreter"), reasons(result)


SHARED = """
import torch
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
GPUS = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
TWO = torch.full((), 2.0).to(DEVICE)

def setup(x):
    assert not x.is_cuda
    return {"ones": torch.ones(x.shape, device=DEVICE)}

def kernel(x):
    assert DEVICE == "cuda" and "H100" in GPUS[0] and TWO.device == x.device
    return x * TWO

def reference(x, ones):
    assert not x.is_cuda and not TWO.is_cuda
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return x * (ones + torch.ones((), device=DEVICE))
"""


def test_a_module_that_chose_the_gpu_on_import_still_serves_the_reference_and_setup(tmp_path):
    (file := tmp_path / "shared.py").write_text(SHARED)
    result = run(f"{file}:kernel", f"{file}:reference", setup=f"{file}:setup", shape=SMALL)
    assert result.status == "pass", reasons(result)


def test_a_built_module_and_the_name_device_are_on_the_gpu():
    class Doubling(torch.nn.Module):
        def __init__(self, device):
            super().__init__()
            assert device.type == "cuda"
            self.register_buffer("two", torch.tensor(2.0))
            self.one = torch.nn.Parameter(torch.ones((), device=device))

        def forward(self, x):
            assert self.two.is_cuda and self.one.is_cuda
            return checkpoint(lambda x: x * self.two * self.one, x, use_reentrant=False)

    result = run({"build": Doubling}, double, shape=SMALL)
    assert result.status == "pass", reasons(result)


def test_autocast_acts_alike_on_both_sides():
    def product(x):
        with torch.autocast("cuda", torch.bfloat16):
            assert torch.is_autocast_enabled("cuda")
            out = x @ x.T
        assert out.dtype != torch.float32 and (x @ x.T).dtype == x.dtype
        return out

    result = run(product, product, shape=SMALL, backward=False)
    assert not causes(result), reasons(result)


@pytest.mark.parametrize(
    "on_a_gpu",
    [lambda x: x.is_cuda, lambda x: x.device.type == "cuda", lambda x: torch.cuda.is_available()],
    ids=["is_cuda", "device", "is_available"],
)
def test_torch_compile_traces_the_gpu_path_for_the_kernel_alone(on_a_gpu):
    compiled = torch.compile(lambda x: scaled(x, 3.0) if on_a_gpu(x) else x * 2, backend="eager")
    reference = double if HAS_GPU else compiled
    result = run(compiled, reference, shape=SMALL, backward=False, unrounded=False)
    assert (failed(result), result.launches) == ({"out"}, 1), reasons(result)


@pytest.mark.parametrize(
    "kernel",
    [lambda x: torch.cuda.CUDAGraph(), lambda x: torch.cudnn_grid_sampler(x, x)],
    ids=["graph", "cudnn"],
)
def test_what_only_a_gpu_can_do_is_skipped(kernel):
    result = run(kernel, double, shape=SMALL)
    assert (result.status, causes(result)) == ("skip", {"unsupported"}), reasons(result)


def test_a_wrapper_gets_an_h100s_answers():
    x = torch.ones(2)
    with posing_as_cuda(), torch.cuda.device(x.device), torch.cuda.device_of(x):
        with torch.cuda.stream(side := torch.cuda.Stream()), torch.cuda.nvtx.range("step"):
            side.wait_event(torch.cuda.current_stream(x.device).record_event())
            x.record_stream(side)
        with torch.random.fork_rng([x.device]):
            assert isinstance(side, torch.cuda.Stream)
        assert (x.is_cuda, x.is_cpu, x.get_device(), x.device.index) == (True, False, 0, 0)
        assert x.device == CUDA == x.device and x.device != torch.device("cpu") and x.device in {CUDA}
        assert isinstance(x.device, torch.device) and f"{x.device}" == str(x.device) == "cuda:0"
        assert (
            torch.device(x.device) == copy.deepcopy(x.device) == pickle.loads(pickle.dumps(x.device)) == CUDA
        )
        assert torch.cuda.get_device_capability(x.device) == (9, 0)
        assert torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count == 132
        assert torch.cuda.is_available() and torch.cuda.device_count() == 1 and torch.version.cuda
        assert torch.accelerator.current_accelerator().type == "cuda" and _triton.has_triton()
        assert triton.runtime.driver.active.get_current_target().arch == 90
        assert triton.runtime.driver.active.get_active_torch_device() == x.device
        assert ThreadPoolExecutor(1).submit(lambda: x.new_ones(1, device=x.device).is_cuda).result()


def under(device, make):
    with device:
        return make()


ON_THE_GPU = {
    "literal": lambda x: torch.zeros(2, device="cuda:0"),
    "object": lambda x: torch.arange(2, device=torch.device("cuda")),
    "index": lambda x: torch.tensor([1, 2], device=x.get_device()),
    "like": lambda x: torch.empty_like(x.cpu(), device=x.device),
    "to": lambda x: x.cpu().to("cuda", torch.half, non_blocking=True),
    "to a tensor": lambda x: x.cpu().to(x),
    "cuda": lambda x: torch.ones(2, pin_memory=True).pin_memory().cuda(0, non_blocking=True),
    "with a scalar": lambda x: torch.tensor(2.0) * x,
    "default": lambda x: under(torch.device("cuda"), lambda: torch.ones(2)),
    "its default": lambda x: under(x.device, lambda: torch.ones(2)),
    "module": lambda x: torch.nn.Linear(2, 2, device="cuda").cuda().to("cuda").weight,
    "generator": lambda x: torch.rand(2, generator=torch.Generator(x.device), device=x.device),
}
ON_THE_HOST = {
    "cpu": lambda x: x.cpu(),
    "to": lambda x: x.to("cpu"),
    "no device": lambda x: torch.arange(2),
    "derived": lambda x: torch.cat([x.cpu(), torch.ones(1)]).cumsum(0)[1:],
}


@pytest.mark.parametrize(
    ("make", "place"),
    [pytest.param(make, "cuda", id=f"cuda-{name}") for name, make in ON_THE_GPU.items()]
    + [pytest.param(make, "cpu", id=f"cpu-{name}") for name, make in ON_THE_HOST.items()],
)
def test_a_tensor_seems_to_be_where_a_gpus_run_would_have_it(make, place):
    x = torch.ones(2)
    with posing_as_cuda():
        made = make(x)
        assert made.device.type == place and x.is_cuda and x.cuda() is x.to(x.device) is x
    assert made.is_cpu


def test_torch_is_not_fooled():
    with posing_as_cuda():
        assert "cuda" not in repr(torch.ones(2, device="cuda"))
        assert torch.cuda.is_available() and (torch.get_device_module() is torch.cuda) == HAS_GPU


def test_nothing_is_left_afterwards_even_of_an_exception():
    owners = (torch.cuda, torch.cuda.device, torch.Tensor, torch.autocast, torch.autograd, _triton)

    def state():
        attributes = [dict(vars(owner)) for owner in owners]
        return (
            attributes,
            triton.runtime.driver._active,
            torch.version.cuda,
            torch._C._len_torch_function_stack(),
        )

    before = state()
    with pytest.raises(ZeroDivisionError), posing_as_cuda(), posing_as_cuda():
        is_available, device = torch.cuda.is_available, torch.ones(1).cuda().device
        raise ZeroDivisionError
    assert state() == before
    assert (is_available(), device.type, torch.ones(1, device=device).device) == (HAS_GPU, "cpu", device)


def test_a_module_imported_with_no_pose_does_not_serve_a_later_case(tmp_path):
    chooses = "import torch\nFACTOR = 3 if torch.cuda.is_available() else 2\ndef scale(x): return x * FACTOR"
    cases = [case("cpu_path", "chooses.py:scale", pose=False), case("gpu_path", "chooses.py:scale")]
    run_command(folder := write_project(tmp_path, cases, {"chooses.py": chooses}), "--jobs", 1)
    statuses = {(result.case, result.status) for result in results_in(folder)}
    assert statuses == {("cpu_path", "pass"), ("gpu_path", "fail")}
