"""The wrong results that an assertion is tried on."""

from collections.abc import Iterator

import torch

from harness.watching.findings import FAULTS

ZEROS, WRONG_ROW, TEN_PERCENT = FAULTS


def wrong_results(actual: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields each fault that changes the tensor. What is not finite stays as it is."""
    finite = actual.isfinite()
    if not (finite & (actual != 0)).any():
        return
    yield ZEROS, actual.masked_fill(finite, 0)
    if actual.ndim > 1 and actual.shape[:-1].numel() > 1:
        yield WRONG_ROW, torch.where(finite, _with_a_wrong_row(actual.masked_fill(~finite, 0)), actual)
    if actual.is_floating_point() or actual.is_complex():
        yield TEN_PERCENT, actual * 1.1


def grossly_wrong(actual: torch.Tensor) -> torch.Tensor:
    """Returns what any comparison of this tensor must reject."""
    limits = torch.finfo if actual.is_floating_point() or actual.is_complex() else torch.iinfo
    return torch.full_like(
        actual, -min(limits(actual.dtype).max // 2, 1e15) if actual.dtype.is_signed else 127
    )


def _with_a_wrong_row(actual: torch.Tensor) -> torch.Tensor:
    """A row of the median size gets its neighbour's values, or zeros where those are much the same."""
    rows = actual.reshape(-1, actual.shape[-1]).clone()
    norms = rows.abs().float().norm(dim=1)
    chosen = int(norms.masked_fill(norms == 0, torch.nan).nanmedian(0).indices)
    is_another = (rows[chosen] - rows[chosen - 1]).abs().float().norm() >= norms[chosen] / 2
    rows[chosen] = rows[chosen - 1] if is_another else 0
    return rows.view(actual.shape)
