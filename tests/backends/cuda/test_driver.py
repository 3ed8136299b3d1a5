from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.cuda_sources import kernel_from

from harness.backends.triton.hold import hold_stream

pytestmark = pytest.mark.gpu


@pytest.fixture
def double(tmp_path):
    kernel = kernel_from(tmp_path, "__global__ void kernel(float* x) { x[threadIdx.x] *= 2; }")
    return lambda x: kernel.launch(1, len(x), [x])


def test_a_launch_waits_its_turn_on_the_current_stream(double):
    x = torch.zeros(4, device="cuda")
    double(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        hold_stream(x.device)
        double(x.fill_(1))
    torch.cuda.synchronize()
    assert x.eq(2).all()


def test_a_graph_captures_even_the_first_launch(double):
    x = torch.ones(4, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        double(x)
    for _ in range(3):
        graph.replay()
    assert x.eq(8).all()


def test_a_thread_with_no_context_can_launch(double):
    x = torch.ones(4, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(double, x).result()
    assert x.eq(2).all()


def test_a_refused_launch_names_the_kernel(tmp_path):
    kernel = kernel_from(tmp_path, "__global__ void __launch_bounds__(32) narrow(float* x) {}", "narrow")
    with pytest.raises(RuntimeError, match=r"CUDA error.*launching narrow"):
        kernel.launch(1, 64, [torch.ones(1, device="cuda")])
