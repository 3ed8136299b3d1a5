from itertools import combinations

import pytest
import torch

from harness.verdict.ranks import lies_apart


def is_marked(own, theirs, false_alarms):
    own, theirs = (torch.tensor([list(side)], dtype=torch.float64) for side in (own, theirs))
    return bool(lies_apart(own, own, theirs, false_alarms))


@pytest.mark.parametrize("false_alarms", [0.02, 0.2])
def test_over_every_order_the_false_alarms_stay_within_their_rate(false_alarms):
    values = set(range(14))
    marked = [is_marked(own, values - set(own), false_alarms) for own in combinations(values, 4)]
    assert 0 < sum(marked) / len(marked) <= false_alarms


def test_equal_values_are_never_marked():
    assert not is_marked([1] * 24, [1] * 96, 0.5)
    assert is_marked([2] * 24, [1] * 96, 1e-20)
