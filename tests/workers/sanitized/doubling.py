import ctypes
from functools import cache
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch.utils.cpp_extension import load

from harness.backends.cuda import CudaKernel

SOURCE = Path(__file__).with_suffix(".cu")
FAULTS = ["none", "overrun", "unwritten", "race", "inlined"]


def reference(x):
    return 2 * x


@triton.jit
def doubled(x, out, spare, FAULT: tl.constexpr):
    i = tl.arange(0, 64)
    ignored = tl.zeros([64], tl.float32)
    if FAULT == "overrun":
        ignored = tl.load(x + i + 1)
    if FAULT == "unwritten":
        ignored = tl.load(spare + i)
    tl.store(out + i, tl.maximum(2 * tl.load(x + i), -tl.abs(ignored) - 1e30))


def in_triton(x, fault):
    doubled[(1,)](x, out := torch.empty_like(x), torch.empty_like(x), fault)
    return out


def in_cuda(x, fault):
    args = [x, out := torch.empty_like(x), torch.empty_like(x), FAULTS.index(fault)]
    CudaKernel(SOURCE, "doubled").launch(1, 64, args)
    return out


@cache
def _extension():
    return ctypes.CDLL(load("doubling", [str(SOURCE)], is_python_module=False))


def in_an_extension(x, fault):
    tensors = x, torch.empty_like(x), torch.empty_like(x)
    _extension().launch(*(ctypes.c_void_p(each.data_ptr()) for each in tensors), FAULTS.index(fault))
    return tensors[1]


def through_torch(x, fault):
    """Here it is torch's own kernel that reads what nobody wrote."""
    spare = torch.empty_like(x) if fault == "unwritten" else x
    return torch.fmax(2 * x, -spare.abs() - 1e30)
