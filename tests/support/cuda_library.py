"""One small call of every function in the CUDA library, beside its reference."""

from dataclasses import dataclass, field

import numpy as np
import torch
from harness_kernels.cuda import (
    arithmetic,
    decoding,
    embedding,
    gelu,
    gemv,
    layer_norm,
    mask,
    position_bias,
    quantize,
    rms_norm_rope,
    softmax,
    transpose,
)

from harness.ops import arithmetic as arithmetic_ops
from harness.ops import decoding as decoding_ops
from harness.ops import gelu as gelu_ops
from harness.ops import gemv as gemv_ops
from harness.ops import layer_norm as layer_norm_ops
from harness.ops import lookups, movement
from harness.ops import rms_norm_rope as rope_ops
from harness.ops import softmax as softmax_ops


@dataclass
class Call:
    kernel: object
    reference: object
    args: list
    backward: bool = True
    reference_kwargs: dict = field(default_factory=dict)

    def run(self, function, prepare, **kwargs):
        """The outputs, then the gradients. Every tensor, the upstream one too, goes through `prepare`."""
        args = [prepare(arg.clone()) if isinstance(arg, torch.Tensor) else arg for arg in self.args]
        floats = [arg for arg in args if isinstance(arg, torch.Tensor) and arg.is_floating_point()]
        for arg in floats:
            arg.requires_grad_(self.backward)
        out = function(*args, **kwargs)
        if not self.backward:
            return out if isinstance(out, tuple) else (out,)
        return out.detach(), *torch.autograd.grad(out, floats, prepare(normal(*out.shape, seed=1)))

    def of_kernel(self, prepare):
        return self.run(self.kernel, prepare)

    def of_reference(self):
        return self.run(self.reference, lambda tensor: tensor, **self.reference_kwargs)


def normal(*shape, seed=0, dtype=torch.float16):
    return torch.from_numpy(np.random.default_rng([seed, *shape]).standard_normal(shape)).to(dtype)


def _calls():
    x, column, feature = normal(2, 21, 35), normal(2, 1, 35), normal(21, 1).abs() + 1
    weight, bias, vectors = normal(21), normal(21, seed=2), normal(2, 35)
    ids = (normal(3, 5).abs() * 3).int().clamp(max=6)
    wide, cos, sin = (normal(2, 3, 518, seed=seed, dtype=torch.bfloat16) for seed in range(3))
    rope = (rms_norm_rope.rms_norm_rope, rope_ops.rms_norm_rope)
    middle = {"dim": 1}
    calls = {
        "gelu": Call(gelu.gelu, gelu_ops.gelu, [x]),
        "softmax": Call(softmax.softmax, softmax_ops.softmax, [x], True, middle),
        "softmax_": Call(softmax.softmax_, softmax_ops.softmax, [x], False, middle),
        "softmax_step": Call(softmax.softmax_step, softmax_ops.softmax, [normal(2, 300)]),
        "layer_norm": Call(layer_norm.layer_norm, layer_norm_ops.layer_norm, [x, weight, bias], True, middle),
        "embedding": Call(embedding.embedding, lookups.embedding, [ids, normal(7, 300)]),
        "position_bias": Call(
            position_bias.position_bias, lookups.position_bias, [normal(2, 32), 70, 66, 128, True]
        ),
        "mask": Call(mask.mask, movement.mask, [x, vectors > 0, 0.5]),
        "transpose": Call(transpose.transpose, movement.transpose, [x]),
        "quantize_rows": Call(quantize.quantize_rows, gemv_ops.quantize_rows, [x], False),
        "gemv": Call(gemv.gemv, gemv_ops.gemv, [x, vectors], False),
        "gemv_light": Call(lambda *args: gemv.gemv(*args, light=True), gemv_ops.gemv, [x, vectors], False),
        "gemv_int8": Call(gemv.gemv_int8, gemv_ops.gemv_int8, [x[0], vectors], False),
        "rms_norm_rope": Call(*rope, [wide, cos[0, 0], cos, sin, 1e-6, torch.bfloat16], False),
        "rms_norm_rope_fp8": Call(*rope, [wide, None, cos * 200, sin, 0.0, torch.float8_e4m3fn], False),
    }
    for name, args in {
        "scale": [x, 0.3],
        "add": [x, column],
        "multiply": [x, column],
        "divide": [x, feature],
        "multiply_add": [x, feature, column],
        "subtract_divide": [x, column, feature],
    }.items():
        calls[name] = Call(getattr(arithmetic, name), getattr(arithmetic_ops, name), args)
    for name, args in {
        "write_position": [x, normal(2, 21), 3],
        "read_position": [x, -2],
        "grow_buffer": [x, 3],
        "add_to_slot": [ids[0], 2, -7],
        "has_nan_inf": [x / (x > -2), torch.tensor([False])],
        "penalize_logits": [normal(3, 5), ids, 0.9, 0.2, 0.5],
    }.items():
        calls[name] = Call(getattr(decoding, name), getattr(decoding_ops, name), args, False)
    return calls


CALLS = _calls()
