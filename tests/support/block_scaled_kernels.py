"""Triton kernels for the block-scaled ops. Each is sound unless it is given a `fault`."""

import torch
import triton
import triton.language as tl

BLOCKS = 64  # that one program quantises
TILE = 32
LARGEST = {
    torch.float8_e4m3fn: (448.0, 8),
    torch.float8_e5m2: (57344.0, 15),
    torch.float4_e2m1fn_x2: (6.0, 2),
}


@triton.jit
def _store_fp4(codes, blocks, inside, values, FAULT: tl.constexpr):
    size = tl.abs(values)
    code = (size >= 0.75).to(tl.int32) + (size >= 1.75).to(tl.int32) + (size >= 3.5).to(tl.int32)
    if FAULT == "ties_away":
        size *= 1.000001
    code += (size > 0.25).to(tl.int32) + (size > 1.25).to(tl.int32) + (size > 2.5).to(tl.int32)
    code += (size > 5).to(tl.int32) + tl.where(values < 0, 8, 0)
    PAIRS: tl.constexpr = values.shape[1] // 2
    even, odd = tl.split(tl.reshape(code, (values.shape[0], PAIRS, 2)))
    packed = even * 16 + odd if FAULT == "swapped_nibbles" else even + odd * 16
    tl.store(codes + blocks * PAIRS + tl.arange(0, PAIRS)[None, :], packed.to(tl.uint8), inside)


@triton.jit
def _load_blocks(x, count, BLOCKS: tl.constexpr, WIDTH: tl.constexpr, FAULT: tl.constexpr):
    blocks = (tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS))[:, None]
    values = tl.load(x + blocks * WIDTH + tl.arange(0, WIDTH)[None, :], blocks < count, other=0).to(
        tl.float32
    )
    largest = tl.max(values if FAULT == "signed_maximum" else tl.abs(values), 1, keep_dims=True)
    return blocks, values, tl.abs(largest)


@triton.jit
def _quantize_mx(
    x, codes, scales, count, TOP: tl.constexpr, EMAX: tl.constexpr, UP: tl.constexpr, BLOCKS: tl.constexpr,
    FAULT: tl.constexpr,
):  # fmt: skip
    blocks, values, largest = _load_blocks(x, count, BLOCKS, 32, FAULT)
    if UP:
        biased = ((largest * (1 / TOP)).to(tl.int32, bitcast=True) + 0x7FFFFF) >> 23
    else:
        biased = (largest.to(tl.int32, bitcast=True) - (1 if FAULT == "powers_of_two" else 0) >> 23) - EMAX
    biased = tl.minimum(tl.maximum(biased, 1), 253)
    tl.store(scales + blocks, biased.to(tl.uint8), blocks < count)
    values = tl.clamp(values * ((254 - biased) << 23).to(tl.float32, bitcast=True), -TOP, TOP)
    if TOP == 6:
        _store_fp4(codes, blocks, blocks < count, values, FAULT)
    else:
        tl.store(codes + blocks * 32 + tl.arange(0, 32)[None, :], values, blocks < count)


def quantize_mx(x, code_dtype, scale_rounding, fault=""):
    """Returns packed fp4 and the scales as bytes, as most kernels do."""
    (rows, hidden), is_fp4 = x.shape, code_dtype == torch.float4_e2m1fn_x2
    codes = x.new_empty(rows, hidden // (1 + is_fp4), dtype=torch.uint8 if is_fp4 else code_dtype)
    scales = x.new_empty(rows, hidden // 32, dtype=torch.uint8)
    settings = *LARGEST[code_dtype], scale_rounding == "rceil", BLOCKS, fault
    _quantize_mx[(triton.cdiv(scales.numel(), BLOCKS),)](
        x.contiguous(), codes, scales, scales.numel(), *settings
    )
    return codes, scales


@triton.jit
def _quantize_nvfp4(x, tensor_scale, codes, scales, count, BLOCKS: tl.constexpr, FAULT: tl.constexpr):
    blocks, values, largest = _load_blocks(x, count, BLOCKS, 16, FAULT)
    outer = 1.0 if tensor_scale is None else tl.load(tensor_scale)
    wanted = tl.minimum(largest * (1 / 6) / outer, 448.0)
    scale = wanted.to(tl.float8e4nv)
    tl.store(scales + blocks, scale, blocks < count)
    divisor = (wanted if FAULT == "unrounded_scale" else scale.to(tl.float32)) * outer
    _store_fp4(codes, blocks, blocks < count, values * tl.where(divisor > 0, 1 / divisor, 0.0), FAULT)


def quantize_nvfp4(x, tensor_scale=None, fault=""):
    rows, hidden = x.shape
    codes = x.new_empty(rows, hidden // 2, dtype=torch.uint8)
    scales = x.new_empty(rows, hidden // 16, dtype=torch.float8_e4m3fn)
    grid = (triton.cdiv(scales.numel(), BLOCKS),)
    _quantize_nvfp4[grid](x.contiguous(), tensor_scale, codes, scales, scales.numel(), BLOCKS, fault)
    return codes.view(torch.float4_e2m1fn_x2), scales


@triton.jit
def _load_values(codes, scales, rows, height, start, k, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    columns = start + tl.arange(0, 32)[None, :]
    inside = (rows < height) & (columns < k)
    if codes.dtype.element_ty == tl.uint8:
        code = (
            tl.load(codes + rows * (k // 2) + columns // 2, inside, other=0).to(tl.int32) >> columns % 2 * 4
        )
        size = code & 7
        values = tl.where(
            size < 4, size * 0.5, tl.where(size < (8 if FAULT == "no_six" else 7), size - 2.0, 6.0)
        )
        values = tl.where(code & 8 == 0, values, -values)
    else:
        values = tl.load(codes + rows * k + columns, inside, other=0.0).to(tl.float32)
    block = columns // (2 * BLOCK) * 2 if FAULT == "shared_scale" else columns // BLOCK
    scale = tl.load(scales + rows * (k // BLOCK) + block, inside, other=0.0).to(tl.float32)
    return (values * (tl.exp2(scale - 127) if BLOCK == 32 else scale)).to(tl.bfloat16)


@triton.jit
def _matmul(
    a,
    b,
    a_scales,
    b_scales,
    alpha,
    out,
    m,
    n,
    k,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
    FAULT: tl.constexpr,
):
    rows = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        left = _load_values(a, a_scales, rows, m, start, k, BLOCK, FAULT)
        right = _load_values(b, b_scales, columns[:, None], n, start, k, BLOCK, FAULT)
        total += tl.dot(left, tl.trans(right))
    if alpha is not None:
        total *= tl.load(alpha)
    tl.store(out + rows * n + columns[None, :], total, (rows < m) & (columns[None, :] < n))


def matmul(a, b, a_scales, b_scales, k, dtype, alpha=None, fault=""):
    out, block = a.new_empty(len(a), len(b), dtype=dtype), k // a_scales.shape[1]
    coded = (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)
    operands = [
        (each.view(torch.uint8) if each.dtype in coded else each).contiguous()
        for each in (a, b, a_scales, b_scales)
    ]
    grid = triton.cdiv(len(a), TILE), triton.cdiv(len(b), TILE)
    _matmul[grid](*operands, alpha, out, *out.shape, k, block, TILE, fault)
    return out


matmul_mx = matmul_nvfp4 = matmul
