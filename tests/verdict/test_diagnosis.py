import pytest
import torch
from support.trials import reasons, run

from harness.measure.places import describe_place

PATTERNS = (
    "constant factor",
    "constant offset",
    "TF32",
    "16-bit",
    "passed through",
    "are zero",
    "of its own",
    "truncat",
)
NOISE = torch.randn(32, 64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("kernel", "pattern", "words"),
    [
        (lambda y: y * 2, "constant factor", "wrong everywhere; off by a constant factor of 2;"),
        (lambda y: y * 1.001, "constant factor", "factor of 1 + 0.001"),
        (lambda y: y + 0.25, "constant offset", "offset of 0.25"),
        (lambda y: y.bfloat16().float(), "passed through", "every value is a bfloat16 number"),
        (lambda y: y * (torch.arange(64) < 61), "are zero", "in the last 3 columns"),
        (lambda y: y * (1 + 0.1 * NOISE[:, :1]), "of its own", "each row"),
        (lambda y: y + 0.01 * NOISE, None, "wrong everywhere; worst at"),
        # Errors of TF32's size, in an op that has no product to blame.
        (lambda y: y * (1 + 5e-4 * NOISE), None, "wrong everywhere; worst at"),
        (lambda y: y * (0.5 + 0.08 * NOISE), None, "wrong everywhere; worst at"),
        (lambda y: y.roll(1, 0), None, "wrong everywhere; worst at"),
    ],
)
def test_a_pattern_is_named_only_when_it_is_there(kernel, pattern, words):
    reason = reasons(run(lambda x: kernel(x / 3), lambda x: x / 3, backward=False))
    assert words in reason
    assert [named for named in PATTERNS if named in reason] == ([pattern] if pattern else [])


def test_a_wrong_last_column_is_named_however_few_its_rows():
    assert describe_place((torch.arange(65) == 64).repeat(2, 1)) == "in the last column"


@pytest.mark.parametrize(
    ("shape", "where", "place"),
    [
        ((40, 64), (slice(None), 63), "in the last column"),
        ((40, 64), (slice(32, None),), "in the last 8 rows"),
        ((40, 64), (slice(None), slice(1, None, 2)), "in columns 1, 3, 5 and so on"),
        ((40, 64), ([3, 20, 21],), "in rows 3, 20, 21"),
        ((3, 8, 16), (slice(1, None),), "in the last 2 indices of axis 0"),
        ((100,), (slice(96, None),), "in the last 4 elements"),
        ((40, 64), ([1, 9, 33], [50, 2, 17]), ""),
        ((40, 64), (), "everywhere"),
    ],
)
def test_places(shape, where, place):
    mask = torch.zeros(shape, dtype=torch.bool)
    mask[where] = True
    assert describe_place(mask) == place
