from torch import Tensor


def zero_a_row_and_a_column(x: Tensor) -> dict[str, Tensor]:
    """Their scale is zero, which must give codes of zero."""
    x = x.clone()
    x[:, 1:2] = 0
    x[:, :, 1:2] = 0
    return {"x": x}
