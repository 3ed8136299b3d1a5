"""A small forward and backward call of every Triton kernel that the project ships."""

from functools import partial
from importlib import import_module

import torch
from harness_kernels.triton.bmm import bmm
from harness_kernels.triton.llm_int8 import llm_int8
from harness_kernels.triton.matmul_int8 import matmul_int8
from harness_kernels.triton.moe_swiglu import moe_swiglu
from harness_kernels.triton.quantize import quantize_fp8_kernel
from harness_kernels.triton.rms_norm import rms_norm
from harness_kernels.triton.rope import rope
from harness_kernels.triton.swiglu import swiglu


def quantize_fp8(x):
    out, scales = x.new_empty(x.shape, dtype=torch.float8_e4m3fn), torch.empty(len(x))
    quantize_fp8_kernel[(1,)](x, *x.stride(), out, scales, *x.shape, 16, 256)
    return out


EXPERTS = ["nn", "nn", "nnn", "nnn", "nnn"]
# A letter is an axis: `n` has the size under test, and `e` twice that. A capital makes the tensor
# frozen, and `i` is a vector of indices.
SHIPPED = {
    "rms_norm": (rms_norm, ["nn", "n"]),
    "rms_norm_gemma": (partial(rms_norm, gemma=True), ["nn", "n"]),
    "rope": (rope, ["nnne", "NE", "NE"]),
    "swiglu": (swiglu, ["nn", "nn"]),
    "bmm": (bmm, ["nnn", "nnn"]),
    "bmm_int8": (partial(bmm, int8=True), ["nnn", "nnn"]),
    "matmul_int8": (matmul_int8, ["nn", "nn"]),
    "llm_int8": (llm_int8, ["nn", "nn"]),
    "moe_swiglu": (partial(moe_swiglu, top_k=1), EXPERTS),
    "moe_swiglu_scalar": (partial(moe_swiglu, top_k=1, tensor_cores=False), EXPERTS),
    "quantize_fp8": (quantize_fp8, ["NN"]),
}
FAULT_ARGUMENTS = {
    "attention": (["nnnn"] * 3, {"causal": True}),
    "cross_entropy": (["nn", "i"], {"ignore_index": -100}),
    "embedding": (["nn", "i"], {}),
    "layer_norm": (["nn", "n", "n"], {"eps": 1e-5}),
    "matmul": (["nn", "nn"], {}),
    "quantize_fp8": (["NN"], {}),
    "rms_norm": (["nn", "n"], {"eps": 1e-5}),
    "rope": (["nnne", "NE", "NE"], {}),
    "softmax": (["nn"], {}),
    "swiglu": (["nn", "nn"], {}),
}


def fault_call(op, variant):
    axes, params = FAULT_ARGUMENTS[op]
    return partial(
        getattr(import_module(f"harness_kernels.faults.{op}"), op), variant=variant, **params
    ), axes


def call(function, axes, size, dtype):
    def tensor(letters):
        if letters == "i":
            return torch.zeros(size, dtype=torch.int64)
        shape = [2 * size if letter in "eE" else size for letter in letters]
        return torch.ones(shape, dtype=dtype, requires_grad=letters.islower())

    out = function(*map(tensor, axes))
    if isinstance(out, torch.Tensor) and out.requires_grad:
        out.backward(torch.ones_like(out))
