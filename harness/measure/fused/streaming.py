"""Device code that loads the fast pass's elements, several neighbours at a time."""

import triton
import triton.language as tl

from harness.measure.fused.reading import Strands, read_operand

BATCHES_AHEAD = tl.constexpr(2)


@triton.jit
def find_elements(table: tl.tensor, strands: Strands, OPERANDS: tl.constexpr) -> tl.tuple:
    """Each operand's address at the first step, and the bytes from one step to the next."""
    addresses: tl.tuple = ()
    strides: tl.tuple = ()
    for index in tl.static_range(OPERANDS):
        operand = read_operand(table, index)
        first = strands.row * operand.row_stride + strands.column * operand.column_stride
        addresses += (tl.load(table + index) + first,)
        strides += (strands.row_step * operand.row_stride + strands.column_step * operand.column_stride,)
    return addresses, strides


@triton.jit
def load_batch(
    addresses: tl.tuple,
    strides: tl.tuple,
    remaining: tl.tensor,
    DTYPES: tl.constexpr,
    WIDTH: tl.constexpr,
    UNROLL: tl.constexpr,
) -> tl.tuple:
    """Each operand's elements for UNROLL steps, zero past a strand's end, and the addresses after them."""
    batch: tl.tuple = ()
    advanced: tl.tuple = ()
    for operand in tl.static_range(len(DTYPES)):
        address = addresses[operand]
        elements: tl.tuple = ()
        for step in tl.static_range(UNROLL):
            elements += _load_step(address, step < remaining, DTYPES[operand], WIDTH)
            address += strides[operand]
        batch += (elements,)
        advanced += (address,)
    return batch, advanced


@triton.jit
def prefetch(addresses: tl.tuple, strides: tl.tuple, remaining: tl.tensor, UNROLL: tl.constexpr) -> None:
    """Starts a later batch on its way to the L2 cache. Neighbouring lanes share out its steps."""
    ahead = BATCHES_AHEAD * UNROLL + tl.arange(0, remaining.shape[0]) % UNROLL
    for operand in tl.static_range(len(addresses)):
        tl.inline_asm_elementwise(
            "{.reg .pred p; setp.gt.s32 p, $2, $3; @p prefetch.global.L2 [$1];}",
            "=r,l,r,r",
            [addresses[operand] + ahead * strides[operand], remaining, ahead],
            tl.int32,
            is_pure=False,
            pack=1,
        )


@triton.jit
def _load_step(address: tl.tensor, mask: tl.tensor, DTYPE: tl.constexpr, WIDTH: tl.constexpr) -> tl.tuple:
    # Triton would spread a load of more than 16 bytes over several lanes.
    COUNT: tl.constexpr = min(WIDTH, 16 // DTYPE.itemsize)
    first = tl.multiple_of(address.to(tl.pointer_type(DTYPE)), COUNT * DTYPE.itemsize)[:, None]
    elements: tl.tuple = ()
    for offset in tl.static_range(0, WIDTH, COUNT):
        elements += _columns(tl.load(first + offset + tl.arange(0, COUNT)[None, :], mask[:, None], other=0.0))
    return elements


@triton.jit
def _columns(block: tl.tensor) -> tl.tuple:
    if block.shape[1] == 1:
        columns = (block.reshape(block.shape[0]),)
    else:
        left, right = block.reshape(block.shape[0], 2, block.shape[1] // 2).permute(0, 2, 1).split()
        columns = _columns(left) + _columns(right)
    return columns
