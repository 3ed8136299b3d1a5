"""The kernels and references that the cases beside this file name."""

import json

import numpy as np
import torch
import torch.nn.functional as F


def double(x):
    return x * 2


def shifted(x, bias):
    return x * 2 if bias is None else x * 2 + bias


def too_large(x):
    return x * 2.01


def drops_the_tail(x):
    out = x * 2
    out[..., x.shape[-1] // 4 * 4 :] = 1
    return out


def gives_nan(x):
    return (x * 2).index_fill(-1, torch.tensor([0]), torch.nan)


def gives_zeros(x):
    return x * 0


def flattens(x):
    return (x * 2).flatten()


def overwrites(x):
    return x.mul_(2).clone()


def ignores_strides(x):
    return x.as_strided(x.shape, (x.shape[1], 1)) * 2


def raises(x):
    raise ValueError("no such tile")


def note(label, tensor):
    """Appends a checksum that depends on the order of the values to drawn.jsonl."""
    values = tensor.detach().double().flatten()
    weights = torch.arange(1, len(values) + 1, dtype=torch.float64).sqrt()
    with open("drawn.jsonl", "a") as file:
        print(json.dumps([f"{label} {tensor.dtype}", float(values @ weights)]), file=file)


def note_inputs(label, **tensors):
    for name, tensor in tensors.items():
        note(f"{label} {name}", tensor)
    return tensors["x"] * 2


def steps(shape, rng):
    return np.arange(shape[0] * shape[1]).reshape(shape) / 4 + rng.random(shape)


def sign_of(output):
    return output.sign()


def multiples(x):
    return tuple(x * factor for factor in range(1, 7))


def note_upstream(x):
    outputs = multiples(x)
    for name, output in zip("abcdef", outputs):
        if output.requires_grad:
            output.register_hook(lambda gradient, name=name: note(f"upstream {name}", gradient))
    return outputs


def note_buffers(x, total, noise):
    note("buffer total", total)
    note("buffer noise", noise)
    total.add_(x)
    noise.copy_(x)


def buffers(x):
    return x + 1, x.clone()


def halve(x):
    return {"x": x / 2}


def note_setup(x):
    note("setup x", x)
    return x * 2


def scale(x, factor):
    return x * factor


def scale_with_extras(x, factor, nothing, word, axes, *, stride):
    assert (nothing, word, list(axes), stride) == (None, "none", [1, 2], x.stride(0))
    return x * factor, "ignored"


def scale_in_numpy(x, factor):
    return np.multiply(x, factor)


def scale_backward(gradient, factor):
    return gradient.mul_(factor)


def scale_in_place(x, factor):
    x.mul_(factor)


def scale_untracked(x, factor):
    return x.detach() * factor


def sort(out):
    return {"out": out.sort().values}


def reversed_double(x):
    return x.flip(-1) * 2


def make_linear(n):
    return torch.nn.Linear(n, 2, bias=False)


def linear(x, weight):
    return F.linear(x, weight)
