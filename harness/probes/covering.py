"""Builds a few combinations that hold as many pairs of moves as they can, as a covering array does."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from harness.case.changes import Move
from harness.case.ids import family_of

MOST_MOVES = 6
NEW_PAIR_OF_FAMILIES = 50  # outweighs any pair of moves

Row = list[Move]
Pair = tuple[int, int]  # places in the list of moves, the lower first


def covering_rows(
    moves: Sequence[Move], is_affordable: Callable[[Row], bool], is_valid: Callable[[Row], bool]
) -> Iterator[Row]:
    """Yields rows, each adding the most to those before. `is_valid` costs more, and is asked less."""
    pairs = list(combinations(range(len(moves)), 2))
    compatible = {pair for pair in pairs if _can_meet(*(moves[at] for at in pair))}
    families = {pair: frozenset(family_of(moves[at].name) for at in pair) for pair in pairs}
    # A kernel handles each tensor's layout apart, so two layouts need not meet.
    wanted = (pair for pair in pairs if pair in compatible and families[pair] != {"layout"})
    weights = {pair: moves[pair[0]].weight * moves[pair[1]].weight for pair in wanted}
    unmet = {families[pair] for pair in weights}

    def shown(row: Sequence[int]) -> list[Pair]:
        """Returns a row's pairs. Beside a move that may hide the others, only its own count."""
        every = list(combinations(sorted(row), 2))
        hiding = next((at for at in row if moves[at].may_hide), None)
        return every if hiding is None else [pair for pair in every if hiding in pair]

    def worth(row: Sequence[int]) -> int:
        met = shown(row)
        new_families = unmet.intersection(families[pair] for pair in met)
        return sum(weights.get(pair, 0) for pair in met) + NEW_PAIR_OF_FAMILIES * len(new_families)

    def is_possible(row: Sequence[int]) -> bool:
        return is_affordable(chosen := [moves[at] for at in row]) and is_valid(chosen)

    while weights:
        seed = max(weights, key=lambda pair: weights[pair] + NEW_PAIR_OF_FAMILIES * (families[pair] in unmet))
        if not is_possible(row := list(seed)):
            del weights[seed]
            continue
        while len(row) < MOST_MOVES:
            joining = (
                at
                for at in range(len(moves))
                if all((min(at, each), max(at, each)) in compatible for each in row)
            )
            present, gains = worth(row), {at: worth([*row, at]) for at in joining}
            better = ([*row, at] for at in sorted(gains, key=lambda at: -gains[at]) if gains[at] > present)
            if not (longer := next(filter(is_possible, better), None)):
                break
            row = longer
        for pair in shown(row):
            weights.pop(pair, None)
            unmet.discard(families[pair])
        yield [moves[at] for at in row]


def _can_meet(first: Move, second: Move) -> bool:
    return first.factor != second.factor and not (first.may_hide and second.may_hide)
