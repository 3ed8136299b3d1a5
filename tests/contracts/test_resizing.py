"""A tensor that a kernel allocates and then grows keeps its poison and its guard band."""

import pytest
import torch
from support.trials import run

pytestmark = pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")


def overrun(tensor):
    tensor.as_strided((tensor.numel() + 1,), (1,))[-1] = 0
    return tensor


def freed_scratch(x):
    torch.empty(8).untyped_storage().resize_(0)
    return 2 * x


KERNELS = {
    "resize_": (lambda x: torch.empty(1).resize_(x.shape).copy_(2 * x), set()),
    "resize_as_": (lambda x: torch.empty(1).resize_as_(x).copy_(2 * x), set()),
    "out=": (lambda x: torch.mul(x, 2, out=torch.empty(1)), set()),
    "freed": (freed_scratch, set()),
    "unwritten": (lambda x: torch.empty(1).resize_(x.shape).add_(2 * x), {"unwritten"}),
    "overrun before": (lambda x: overrun(torch.empty(1)).resize_(x.shape).copy_(2 * x), {"out-of-bounds"}),
    "overrun after": (lambda x: overrun(torch.empty(1).resize_(x.shape).copy_(2 * x)), {"out-of-bounds"}),
}


@pytest.mark.parametrize("cols", [8, 1000])
@pytest.mark.parametrize("name", KERNELS)
def test_growing_is_no_overrun_and_hides_none(name, cols):
    kernel, expected = KERNELS[name]
    result = run(kernel, lambda x: 2 * x, shape={"rows": 2, "cols": cols}, backward=False)
    assert {
        row.cause for row in result.rows if row.status in ("fail", "error") and row.against != "unrounded"
    } == expected
    assert expected or result.status == "pass"
