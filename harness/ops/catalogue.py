"""The ops that a case can name. Each is a partial case in this folder. No torch."""

from pathlib import Path

_FOLDER = Path(__file__).parent
# Those of the first release. A case of that time may use any other name as a label for an op of its own.
NEVER_A_LABEL = frozenset(
    [
        "add",
        "add_to_slot",
        "attention",
        "bmm",
        "cross_entropy",
        "divide",
        "embedding",
        "geglu",
        "gelu",
        "gemv",
        "gemv_int8",
        "grow_buffer",
        "has_nan_inf",
        "layer_norm",
        "linear",
        "llm_int8",
        "log_softmax",
        "mask",
        "matmul",
        "matmul_int8",
        "moe_swiglu",
        "multiply",
        "multiply_add",
        "penalize_logits",
        "position_bias",
        "quantize_fp8",
        "quantize_rows",
        "read_position",
        "rms_norm",
        "rms_norm_rope",
        "rope",
        "scale",
        "softmax",
        "subtract_divide",
        "swiglu",
        "swiglu_mlp",
        "transpose",
        "write_position",
    ]
)


def op_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def op_path(name: str) -> Path:
    return _FOLDER / f"{name}.yaml"
