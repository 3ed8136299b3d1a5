"""Builds a few combinations that hold as many pairs of moves as they can, as a covering array does."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from harness.case.changes import Move
from harness.case.ids import family_of

MOST_MOVES = 6
NEW_PAIR_OF_FAMILIES = 50  # outweighs any pair of moves

Row = list[Move]
Pair = frozenset[str]


def covering_rows(
    moves: Sequence[Move], is_affordable: Callable[[Row], bool], is_valid: Callable[[Row], bool]
) -> Iterator[Row]:
    """Yields rows, each adding the most to those before. `is_valid` costs more, and is asked less."""
    seeds = [[*pair] for pair in combinations(moves, 2) if _can_join(pair[:1], pair[1])]
    seeds = [seed for seed in seeds if _families(*seed) != {"layout"}]  # each tensor's is handled apart
    weights = {_names(*seed): seed[0].weight * seed[1].weight for seed in seeds}
    families = {_families(*seed) for seed in seeds}

    def worth(row: Row) -> int:
        shown = _shown_pairs(row)
        new_families = families & {_families(*pair) for pair in shown}
        return sum(weights.get(_names(*pair), 0) for pair in shown) + NEW_PAIR_OF_FAMILIES * len(new_families)

    while seeds:
        row = max(seeds, key=worth)
        if not (is_affordable(row) and is_valid(row)):
            seeds.remove(row)
            continue
        while len(row) < MOST_MOVES:
            present = worth(row)
            longer = sorted(([*row, move] for move in moves if _can_join(row, move)), key=worth, reverse=True)
            better = (each for each in longer if worth(each) > present and is_affordable(each))
            if not (found := next(filter(is_valid, better), None)):
                break
            row = found
        for pair in _shown_pairs(row):
            weights.pop(_names(*pair), None)
            families.discard(_families(*pair))
        seeds = [seed for seed in seeds if _names(*seed) in weights]
        yield row


def _can_join(row: Sequence[Move], move: Move) -> bool:
    return all(other.factor != move.factor and not (other.may_hide and move.may_hide) for other in row)


def _shown_pairs(row: Row) -> list[tuple[Move, Move]]:
    """Returns a row's pairs. Beside a move that may hide the others, only its own count."""
    pairs = list(combinations(row, 2))
    return [pair for pair in pairs if any(move.may_hide for move in pair)] or pairs


def _names(first: Move, second: Move) -> Pair:
    return frozenset((first.name, second.name))


def _families(first: Move, second: Move) -> Pair:
    return frozenset((family_of(first.name), family_of(second.name)))
