"""Reads and sets torch's float32 precision flags, keeping apart those that are set and those that inherit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch

from harness.backends.replacing import replaced

Switch = tuple[str, str]  # a back end and an op

_get, _set = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter
_cudnn_allows_tf32 = torch._C._get_cudnn_allow_tf32
_GENERIC, _CUDA = ("generic", "all"), ("cuda", "all")
_PARENTS = (_GENERIC, _CUDA, ("mkldnn", "all"))
_MATMULS = (("cuda", "matmul"), ("mkldnn", "matmul"))
_CUDNN = (("cuda", "conv"), ("cuda", "rnn"))
_LEAVES = (*_MATMULS, *_CUDNN, ("mkldnn", "conv"), ("mkldnn", "rnn"))
_UNTOUCHED = "untouched"  # cuDNN's at first: TF32 unless a parent says otherwise. torch cannot set it again.


@dataclass(frozen=True)
class PrecisionFlags:
    own: dict[Switch, str]  # `none` where it inherits
    matmul: str  # the older switches, which torch stores apart
    cudnn_tf32: bool


def read_flags() -> PrecisionFlags:
    """Returns each flag's own value. torch answers with an inherited one, so parents are cleared to ask."""
    own = {}
    for switch in (*_PARENTS, *_LEAVES):
        own[switch] = _get(*switch)
        if switch in _PARENTS or switch in _MATMULS:
            _set(*switch, "none")
    matmul = torch.get_float32_matmul_precision()
    try:
        cudnn_tf32 = _cudnn_allows_tf32()
    except RuntimeError:  # it disagrees with a newer switch
        cudnn_tf32 = any(own[switch] != "tf32" for switch in _CUDNN)
    _set(*_CUDA, "ieee")
    own |= {switch: _UNTOUCHED for switch in _CUDNN if own[switch] == "tf32" != _get(*switch)}
    for switch in (*_PARENTS, *_MATMULS):
        _set(*switch, own[switch])
    return PrecisionFlags(own, matmul, cudnn_tf32)


def write_flags(wanted: PrecisionFlags) -> None:
    """Sets the flags that differ."""
    present = read_flags()
    if present.matmul != wanted.matmul:
        torch.set_float32_matmul_precision(wanted.matmul)
    if present.cudnn_tf32 != wanted.cudnn_tf32:
        torch._C._set_cudnn_allow_tf32(wanted.cudnn_tf32)
    if (present.matmul, present.cudnn_tf32) != (wanted.matmul, wanted.cudnn_tf32):
        present = read_flags()  # the older switches set the newer ones too
    inherits = any(wanted.own[parent] != "none" for parent in (_GENERIC, _CUDA))
    for switch, value in wanted.own.items():
        if present.own[switch] != value:
            _set(*switch, value if value != _UNTOUCHED else "none" if inherits else "tf32")


@contextmanager
def full_float32() -> Iterator[None]:
    """Turns TF32 off, whatever the kernel's module turned on when it was imported."""
    before = read_flags()
    set_here = [switch for switch in (_CUDA, *_LEAVES) if before.own[switch] != _UNTOUCHED]
    write_flags(replace(before, own=before.own | dict.fromkeys(set_here, "ieee"), matmul="highest"))
    try:
        # `cudnn.flags` asks the older switch, which raises while a newer one disagrees with it.
        with replaced([(torch._C, "_get_cudnn_allow_tf32", lambda: False)]):
            yield
    finally:
        write_flags(before)
