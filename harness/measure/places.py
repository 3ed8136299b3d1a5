"""Says where the marked elements of a tensor lie, and whether they cluster."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence

import torch

EVERYWHERE = "everywhere"
CHANCE = 1e-4  # a pattern is named only if scattered errors would make it less often than this
MOST_OF_AN_AXIS = 0.75  # beyond this, the elements that are right are the exception
CLUSTER_SURPRISE = 20.0  # nats, beyond the number of places searched
CLUSTER_DENSITY = 0.25


def mask_from(blocks: Iterable[tuple[int, int, torch.Tensor]], like: torch.Tensor) -> torch.Tensor:
    mask = torch.zeros(like.shape, dtype=torch.bool, device=like.device)
    for row, column, block in blocks:
        _matrix(mask)[row : row + block.shape[0], column : column + block.shape[1]] = block
    return mask


def describe_place(mask: torch.Tensor) -> str:
    """Says where the marked elements lie, such as `in the last 3 columns`; empty if in no pattern."""
    marked, elements = int(mask.count_nonzero()), mask.numel()
    if marked == 0 or elements == 1:
        return ""
    if marked == 1:
        return f"in one element, {mask.nonzero()[0].tolist()}"
    parts = []
    for axis, size in enumerate(mask.shape):
        others = [other for other in range(mask.ndim) if other != axis]
        touched = (mask.any(dim=others) if others else mask).nonzero().flatten()
        fills_the_last = size > 3 and marked * size == elements and touched.tolist() == [size - 1]
        if fills_the_last or _beyond_chance(len(touched), size, marked, _is_regular(touched)):
            parts.append(_describe_axis(touched, size, _axis_noun(axis, mask.ndim)))
    tail = mask.flatten()[-min(2 * marked, elements) :]
    length = len(tail) - int(tail.to(torch.uint8).argmax())
    if len(parts) > 1 and int(tail.count_nonzero()) == marked and length <= elements // 4:
        return f"in the last {length} elements"
    if parts:
        is_tile = len(parts) > 1 and all(" to " in part for part in parts[-2:])
        return "in " + " and ".join(parts) + (" (one tile)" if is_tile else "")
    return EVERYWHERE if marked >= max(elements / 10, 8) or marked == elements else ""


def find_cluster(gross: torch.Tensor, mismatch_rate: float) -> torch.Tensor | None:
    """The `gross` elements in each row, column, run or tile that holds far more than chance would."""
    matrix = _matrix(gross)
    rows, columns = matrix.shape
    windows = {(1, columns), (rows, 1), (1, 8), (1, 32), (8, 8), (16, 16), (4, 4)}
    found = torch.zeros_like(matrix)
    for height, width in sorted(window for window in windows if window[0] <= rows and window[1] <= columns):
        least = _least_surprising_count(height * width, matrix.numel() / (height * width), mismatch_rate)
        # From both corners, as a tail is aligned with the end.
        for top, left in {(0, 0), (rows % height, columns % width)}:
            bottom, right = top + rows // height * height, left + columns // width * width
            grid = (rows // height, height, columns // width, width)
            tiles = matrix[top:bottom, left:right].reshape(grid)
            crowded = tiles.sum((1, 3), keepdim=True, dtype=torch.int32) >= least
            found[top:bottom, left:right] |= (tiles & crowded).view(bottom - top, right - left)
    return found.view(gross.shape) if found.any() else None


def _least_surprising_count(size: int, places: float, rate: float) -> float:
    """The fewest marks in a window that chance would not explain, by the binomial's Chernoff bound."""

    def is_surprising(count: int) -> bool:
        share = count / size
        if share <= rate or share < CLUSTER_DENSITY:
            return False
        rest = (1 - share) * math.log((1 - share) / (1 - rate)) if share < 1 else 0.0
        return size * (share * math.log(share / rate) + rest) > CLUSTER_SURPRISE + math.log(places)

    return bisect_left(range(size + 1), True, key=is_surprising)


def _matrix(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(-1, tensor.shape[-1] if tensor.ndim else 1)


def _beyond_chance(touched: int, size: int, marked: int, regular: bool) -> bool:
    if touched > MOST_OF_AN_AXIS * size:
        return False
    ways = size if regular else math.comb(size, min(touched, size - touched, 200))
    is_unlikely = math.log(ways) + marked * math.log(touched / size) < math.log(CHANCE)
    return is_unlikely or (regular and touched == marked >= 3)


def _is_regular(indices: torch.Tensor) -> bool:
    """Whether the indices are evenly spaced, or a run with few gaps: some elements are right by luck."""
    steps = indices.diff()
    return len(indices) < 2 or (len(indices) > 3 and bool((steps == steps[0]).all())) or _is_run(indices)


def _is_run(indices: torch.Tensor) -> bool:
    return len(indices) >= 0.75 * (int(indices[-1] - indices[0]) + 1)


def _axis_noun(axis: int, axes: int) -> Sequence[str]:
    if axes == 1:
        return "element", "elements", ""
    if axis >= axes - 2:
        return ("column", "columns", "") if axis == axes - 1 else ("row", "rows", "")
    return "index", "indices", f" of axis {axis}"


def _describe_axis(touched: torch.Tensor, size: int, noun: Sequence[str]) -> str:
    one, many, suffix = noun
    first, last = int(touched[0]), int(touched[-1])
    if first == last:
        text = f"the last {one}" if last == size - 1 else f"{one} {first}"
    elif _is_run(touched) and last - first + 1 < size:
        text = f"the last {size - first} {many}" if last == size - 1 else f"{many} {first} to {last}"
    elif len(touched) <= 4:
        text = f"{many} {', '.join(map(str, touched.tolist()))}"
    elif _is_regular(touched):
        text = f"{many} {first}, {int(touched[1])}, {int(touched[2])} and so on"
    else:
        text = f"{len(touched)} of {size} {many}"
    return text + suffix
