# Written by kernel-harness shrink, format 1.
# Shrunk from tail[float32-rows=2-n=7]
# Seen on a CPU (cpu), with torch 2.13.0+cpu, triton 3.9.0: out: the error is 1.45e+07 times the
# rounding noise (bound 192); worst at [0, 0]: 1, expected 2
# It exits with 1 while the kernel is wrong, and with 0 once it is right.
import os
import sys

import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
sys.path.insert(0, '.')

from released_code import drops_the_tail


def reference(x):
    return x * 2


def inputs():
    x = torch.tensor([[1.0]], dtype=torch.float32, device=device)
    return [x]


def run_reference():
    [x] = (tensor.double() if tensor.is_floating_point() else tensor for tensor in inputs())
    torch.manual_seed(0)
    out = reference(x)
    return out


def run_kernel():
    [x] = inputs()
    torch.manual_seed(0)
    out = drops_the_tail(x)
    return out


got = run_kernel()
expected = run_reference()
wrong = ~torch.isclose(got.double(), expected.double(), rtol=0, atol=3.6e-05, equal_nan=True)
if wrong.sum() > 0:
    for index in map(tuple, wrong.nonzero()[:8].tolist()):
        print(f"out{list(index)} is {got[index].item()}, not {expected[index].item()}")
    sys.exit(f"WRONG: {wrong.sum()} of {wrong.numel()} elements of out")
print("ok")
