import inspect

import pytest
import torch
import triton
import triton.language as tl
from support.cuda_sources import kernel_from

from harness.backends.observers import Observer, observing
from harness.backends.triton import prepare
from harness.errors import OutOfBounds

prepare("cpu")

SOURCE = """__global__ void kernel(const float* x, float* out, float* total) {
  __shared__ float staged[4];
  int i = blockIdx.y * 4 + threadIdx.x;
  staged[threadIdx.x] = x[i];
  out[i] = staged[threadIdx.x];
  atomicAdd(total, 1);
}"""


@triton.jit
def twin(x, out, total):
    i = tl.program_id(1) * 4 + tl.arange(0, 4)
    staged = tl.load(x + i)
    tl.store(out + i, staged)
    tl.atomic_add(total + i * 0, 1.0)


class Listener(Observer):
    watches_accesses = True

    def __init__(self):
        self.launches, self.accesses = [], []

    def on_launch(self, launch):
        self.launches.append((launch.backend, launch.grid))

    def on_access(self, access):
        heard = (access.kind, access.addresses.tolist(), access.itemsize, access.program, access.line.number)
        self.accesses.append(heard)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    return kernel_from(tmp_path_factory.mktemp("observed"), SOURCE)


def test_one_observer_hears_the_same_from_both_stand_ins(kernel):
    x, out, total = torch.ones(8), torch.zeros(8), torch.zeros(1)

    def expected(first_line):
        for block in range(2):
            offsets, program = range(16 * block, 16 * block + 16, 4), (0, block, 0)
            yield "load", [x.data_ptr() + offset for offset in offsets], 4, program, first_line
            yield "store", [out.data_ptr() + offset for offset in offsets], 4, program, first_line + 1
            yield "atomic", [total.data_ptr()] * 4, 4, program, first_line + 2

    with observing(listener := Listener()):
        kernel.launch((1, 2), 4, [x, out, total])
        twin[1, 2](x, out, total)
    assert listener.launches == [("cuda-emulator", (1, 2, 1)), ("triton-interpreter", (1, 2, 1))]
    assert listener.accesses == [*expected(4), *expected(inspect.getsourcelines(twin.fn)[1] + 3)]


def test_the_accesses_before_a_fault_are_told(kernel):
    with observing(listener := Listener()), pytest.raises(OutOfBounds):
        kernel.launch(1, 1, [torch.ones(1), torch.zeros(1), None])
    assert [access[0] for access in listener.accesses] == ["load", "store"]
