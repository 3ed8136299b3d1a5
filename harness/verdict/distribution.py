"""Judges a random kernel's draws against the reference's.

Each statistic is one number a draw, and each is put to the exact test in `ranks`. So only the draws need be
independent, and not the elements of one. The tests share `FALSE_ALARMS` between them.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import torch
from torch import Tensor

from harness.case.roles import is_gradient
from harness.results.causes import Cause
from harness.verdict.criteria import Verdict
from harness.verdict.ranks import lies_above, lies_apart
from harness.verdict.scores import Draws, Score, Scores

FALSE_ALARMS = 5e-7  # for a point; `trial.random_calls` spends less than as much again
MOST_LAGS = 1 << 16
QUIET = 0.1  # a sum of squared scores that one rare outcome passes, and rounding does not
SUM_ERROR = 1e-4  # of a statistic's largest size, that its own float32 sums may be off by

Statistic = Callable[..., Tensor]  # from scores, (elements, draws) each, to (statistics, draws)


def judge_draws(tensors: Sequence[Draws]) -> dict[str, Verdict]:
    """Returns the verdict of each tensor that fails."""
    scored = [Scores(draws) for draws in tensors]
    pairs = [pair for pair in combinations(scored, 2) if not is_gradient(pair[0].draws.name)]
    share = FALSE_ALARMS / max(len(scored) * len(_TESTS) + len(pairs), 1)
    verdicts = {}
    for scores in scored:
        if reason := next((reason for test in _TESTS for reason in test(scores, share)), None):
            verdicts[scores.draws.name] = Verdict("fail", Cause.DISTRIBUTION, reason)
    for first, second in pairs:
        one, other = first.draws.name, second.draws.name
        if not verdicts.keys() & {one, other} and _come_from_two_draws(first, second, share):
            why = "the backward pass uses another draw" if is_gradient(other) else "it is of another draw"
            reason = f"it does not vary with `{one}` as the reference's does: {why}"
            verdicts[other] = Verdict("fail", Cause.OTHER_DRAW, reason)
    return verdicts


def _impossible_values(scores: Scores, false_alarms: float) -> Iterator[str]:
    draws, (own, theirs) = scores.draws, scores.novelty
    counts = own.sum(0, keepdim=True), theirs.sum(0, keepdim=True).sort(descending=True).values
    if lies_above(*counts, false_alarms).any():
        element = int((own.double().mean(1) - theirs.double().mean(1)).argmax())
        value = draws.kernel[element, own[element].byte().argmax()]
        share, usual = (side.double().mean() for side in (own, theirs))
        yield (
            f"{share:.2%} of its values are none that the reference gave in {draws.pilot.shape[1]} draws, "
            f"against {usual:.2%} of the reference's own; such as {_shown(value)} at {_index(draws, element)}"
        )


def _independence(scores: Scores, false_alarms: float) -> Iterator[str]:
    draws, share = scores.draws, false_alarms / 4
    if _differs(_likeness, share, _of_successive_calls(scores.value)).any():
        yield "one call's draw depends on the last one's, or repeats it; a param named `seed` would be varied"
    # Where two calls agree shows shared numbers even if they move some elements up and others down.
    for score in (_less_its_mean(scores.size), _less_its_mean(scores.spread), _agreement(scores.value)):
        if _differs(_strongest_echo, share, [score]).any():
            own, theirs = (_echoes(side).square().mean(1) for side in (score.kernel, score.reference))
            lag = int((own - theirs).abs().argmax())
            sides = ("its", "the reference's") if own[lag] > theirs[lag] else ("the reference's", "its")
            yield f"{sides[0]} {_apart(draws, lag + 1)} share random numbers, and {sides[1]} do not"


def _pooled(scores: Scores, false_alarms: float) -> Iterator[str]:
    draws = scores.draws
    rows, columns = draws.positions.shape
    kinds = (scores.size, scores.value, scores.spread, scores.likelihood)
    for axes, kind in (((0, 1), ""), ((1,), "row"), ((0,), "column")):
        for score in kinds if rows > 1 or not kind else ():
            sides = (side.view(rows, columns, -1).mean(axes).view(-1, side.shape[1]) for side in score[1:4])
            least, most, theirs = sides
            error = SUM_ERROR * theirs.abs().max()
            if (
                found := lies_apart(least - error, most + error, theirs, false_alarms / 3 / len(kinds))
            ).any():
                first = int(found.byte().argmax())
                members = torch.arange(rows * columns, device=found.device).view(rows, columns)
                members = {"": members, "row": members[first % rows], "column": members[:, first]}[kind]
                place = f" in the {kind} of {_index(draws, int(members.flatten()[0]))}" if kind else ""
                yield f"its distribution differs{place}: {_contrast(draws, members.flatten())}"


def _each_element(scores: Scores, false_alarms: float) -> Iterator[str]:
    draws = scores.draws
    found = lies_apart(draws.kernel - draws.slack, draws.kernel + draws.slack, draws.reference, false_alarms)
    if found.any():
        first = found.nonzero()[0]
        yield (
            f"the distribution of {int(found.sum())} of {len(found)} elements differs; at "
            f"{_index(draws, int(first))}, {_contrast(draws, first)}"
        )


def _small_shifts(scores: Scores, false_alarms: float) -> Iterator[str]:
    """Half of the kernel's draws say which way each element is off, and the rest test their sum."""
    draws, half = scores.draws, scores.draws.kernel.shape[1] // 2
    for score in (scores.value, scores.spread):
        leaning = score.kernel[:, :half].mean(1, keepdim=True)
        own = (score.least.where(leaning > 0, score.most)[:, half:] * leaning).sum(0, keepdim=True)
        theirs = (leaning.T @ score.reference).sort(descending=True).values
        if lies_above(own - SUM_ERROR * theirs.abs().max(), theirs, false_alarms / 2).any():
            element = leaning.abs().argmax(0)
            yield (
                "the distributions of many elements differ a little; at "
                f"{_index(draws, int(element))}, {_contrast(draws, element)}"
            )


_TESTS = (_impossible_values, _independence, _pooled, _each_element, _small_shifts)


def _come_from_two_draws(first: Scores, second: Scores, false_alarms: float) -> bool:
    one, other = first.value, second.value

    def disagreement(a: Tensor, b: Tensor) -> Tensor:
        # A draw that is like some of the pilot's in one tensor is like the same ones in the other.
        by_both = -torch.cosine_similarity(one.pilot.T @ a, other.pilot.T @ b, dim=0)[None]
        if a.shape != b.shape:
            return by_both
        # Under a mask, each element of one tensor settles that of the other.
        slope = (one.pilot * other.pilot).sum(1, keepdim=True) / one.pilot.square().sum(1, keepdim=True)
        is_settled = ((other.pilot - slope * one.pilot).abs() < 1e-3).all(1, keepdim=True)
        return torch.cat([by_both, (((b - slope * a).abs() > 1e-2) & is_settled).sum(0, keepdim=True)])

    least, _, theirs = _bounds(disagreement, [one, other])
    return bool(lies_above(least, theirs.sort(descending=True).values, false_alarms).any())


def _differs(statistic: Statistic, false_alarms: float, scores: Sequence[Score]) -> Tensor:
    return lies_apart(*_bounds(statistic, scores), false_alarms)


def _bounds(statistic: Statistic, scores: Sequence[Score]) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the least and the most that the kernel's statistic is but for rounding, and the reference's."""
    own, lowered, raised, theirs = (statistic(*(score[side] for score in scores)) for side in range(4))
    reach = (lowered - own).abs() + (raised - own).abs() + SUM_ERROR * theirs.abs().amax(1, keepdim=True)
    return own - reach, own + reach, theirs


def _of_successive_calls(score: Score) -> list[Score]:
    return [Score(*(side[:, start : side.shape[1] // 2 * 2 : 2] for side in score)) for start in (0, 1)]


def _less_its_mean(score: Score) -> Score:
    """Centres each draw, so that a wrong rate does not read as an echo."""
    return Score(*(side - side.mean(0) for side in score))


def _agreement(score: Score) -> Score:
    return Score(*map(torch.mul, *_of_successive_calls(score)))


def _likeness(one: Tensor, other: Tensor) -> Tensor:
    """Returns how alike two draws are: in place, and at the shift that makes them most so."""
    return torch.stack([(one * other).sum(0), _correlations(one, other).abs().amax(0)])


def _strongest_echo(score: Tensor) -> Tensor:
    return _echoes(score).abs().amax(0, keepdim=True)


def _echoes(score: Tensor) -> Tensor:
    """Returns a draw's correlation with itself, shifted by 1, 2, ... elements."""
    sums = _correlations(score, score)
    return sums[1 : max(min(len(score), MOST_LAGS), 2)] / (sums[:1] + QUIET)


def _correlations(one: Tensor, other: Tensor) -> Tensor:
    length = 1 << (2 * len(one) - 1).bit_length()
    spectrum = torch.fft.rfft(one.T, length)
    return torch.fft.irfft(
        spectrum.conj() * (spectrum if other is one else torch.fft.rfft(other.T, length))
    ).T


def _apart(draws: Draws, lag: int) -> str:
    flat = draws.positions.flatten()
    distance = int(flat[min(lag, len(flat) - 1)] - flat[0])
    rows, columns = divmod(distance, draws.shape[-1] if draws.shape else 1)
    return f"elements {distance} apart" if columns or not rows else "rows" + f" {rows} apart" * (rows > 1)


def _contrast(draws: Draws, elements: Tensor) -> str:
    own, theirs = draws.kernel[elements], draws.reference[elements]
    zeros = [float((side == 0).double().mean()) for side in (own, theirs)]
    spreads = [_shown(side.var(1).mean().sqrt()) for side in (own, theirs)]
    return (
        f"{zeros[0]:.1%} of the values are zero, against the reference's {zeros[1]:.1%}; "
        * (zeros[1] > 0.001)
        + f"the mean is {_shown(own.mean())} against {_shown(theirs.mean())}, and the spread {spreads[0]} "
        f"against {spreads[1]}, over {own.shape[1]} calls"
    )


def _index(draws: Draws, element: int) -> list[int]:
    return [
        int(axis) for axis in torch.unravel_index(draws.positions.flatten()[element], draws.shape or (1,))
    ]


def _shown(value: Tensor) -> str:
    return f"{value:.6g}" if value.abs() < 1e100 else "a value that is not finite"
