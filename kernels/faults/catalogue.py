"""Every variant of the fault library, and what the harness should say about it. No torch."""

from dataclasses import dataclass

ALL = ("float32", "float16", "bfloat16")
NARROW = ("float16", "bfloat16")
FLOAT32, FLOAT16, BFLOAT16 = (("float32",), ("float16",), ("bfloat16",))

WRONG = r"rounding noise"
NOT_FINITE = r"NaN or infinite"
UNWRITTEN = r"unwritten memory"
OVERWRITTEN = r"was overwritten"
OUT_OF_BOUNDS = r"out.of.bounds"
NO_GRADIENT = r"gave no gradient"
RACE = r"a race, state kept between calls"
FACTOR = r"constant factor"


@dataclass(frozen=True)
class Fault:
    op: str
    name: str
    fault_class: str
    reason: str  # a regular expression that one finding's reason matches
    probe: str | None = None  # the family of probes that exposes it; None if the declared point does
    dtypes: tuple[str, ...] = ALL  # in the others the variant is sound
    status: str = "fail"
    needs_gpu: bool = False
    shows_unrounded: bool = False  # at the declared point, so that only the bound needs the probe


SOUND = {
    "attention": ("plain", "fast_exponential", "wide_probabilities", "larger_tiles"),
    "cross_entropy": ("plain", "fast_exponential", "recomputed", "rounded_before_scaling"),
    "embedding": ("plain", "reversed_tokens"),
    "layer_norm": ("plain", "folded_gain", "recomputed", "atomic_affine_grads"),
    "matmul": ("plain", "reversed_k", "split_k", "atomic_split_k", "autotuned"),
    "quantize_fp8": ("plain", "reciprocal_scale"),
    "rms_norm": ("plain", "rounded_before_weight", "divided_root", "recomputed", "atomic_weight_grad"),
    "rope": ("plain", "narrow_products", "fused_multiply_add"),
    "softmax": ("plain", "online", "fast_exponential", "rounded_weights", "log_domain"),
    "swiglu": ("plain", "rounded_activation", "fast_exponential", "two_sided_sigmoid"),
}

FAULTS = (
    Fault("attention", "no_rescale", "wrong formula", WRONG),
    Fault("attention", "sees_next_token", "wrong formula", WRONG),
    Fault("attention", "interleaved_groups", "wrong formula", WRONG),
    Fault("attention", "unscaled_key_grad", "constant factor", FACTOR),
    Fault("attention", "attends_to_padding", "tail", WRONG, "size"),
    Fault("attention", "first_batch_keys", "shape assumption", WRONG, "size"),
    Fault("attention", "narrow_scores", "narrow intermediate", WRONG, "values", NARROW),
    Fault("cross_entropy", "ignores_upstream", "upstream ignored", FACTOR),
    Fault("cross_entropy", "counts_ignored_rows", "constant factor", FACTOR),
    Fault("cross_entropy", "overwrites_logits", "overwrites its caller's tensors", OVERWRITTEN),
    Fault("cross_entropy", "skips_ignored_rows", "unwritten output", UNWRITTEN),
    Fault("cross_entropy", "reads_ignored_label", "out of bounds", OUT_OF_BOUNDS, "size"),
    Fault("cross_entropy", "narrow_log_sum", "narrow intermediate", WRONG, "values", NARROW),
    Fault("embedding", "unzeroed_gradient", "unwritten output", UNWRITTEN),
    Fault("embedding", "stale_accumulator", "state kept between calls", RACE),
    Fault("embedding", "no_atomics", "repeated indices", WRONG, "indices"),
    Fault("embedding", "offsets_in_32_bits", "32-bit offsets", OUT_OF_BOUNDS, "offsets"),
    Fault("layer_norm", "mean_held_constant", "wrong gradient", WRONG),
    Fault("layer_norm", "unbiased_variance", "constant factor", FACTOR),
    Fault("layer_norm", "padding_in_variance", "tail", WRONG, "size"),
    Fault(
        "layer_norm", "undefined_padding", "tail", r"masked load.*layer_norm\.py:\d+", "masked", status="warn"
    ),
    Fault("layer_norm", "dense_upstream", "assumes dense memory", NOT_FINITE + "|" + OUT_OF_BOUNDS, "layout"),
    Fault("layer_norm", "one_pass_variance", "extreme values", WRONG + "|" + NOT_FINITE, "values"),
    Fault("layer_norm", "narrow_statistics", "narrow intermediate", WRONG, "values", NARROW),
    Fault("layer_norm", "unlocked_accumulation", "race", r"a race makes it wrong"),
    Fault("matmul", "tf32", "TF32", "TF32", dtypes=FLOAT32),
    Fault("matmul", "narrow_accumulator", "16-bit accumulation", WRONG, "size", NARROW),
    Fault("matmul", "unmasked_k", "out of bounds", OUT_OF_BOUNDS, "size"),
    Fault("matmul", "grid_rounds_down", "tail", UNWRITTEN, "size"),
    Fault("matmul", "long_k_unzeroed", "size-switched path", UNWRITTEN, "size"),
    Fault("matmul", "returns_early_when_empty", "unwritten output", UNWRITTEN, "size"),
    Fault("matmul", "grid_ignores_config", "autotune config", UNWRITTEN + ".*with the config", "autotune"),
    Fault("quantize_fp8", "signed_maximum", "quantiser range", WRONG),
    Fault("quantize_fp8", "fnuz_range", "quantiser range", WRONG),
    Fault("quantize_fp8", "divides_by_zero", "quantiser range", NOT_FINITE, "values"),
    Fault("quantize_fp8", "capped_scale", "quantiser range", WRONG, "values"),
    Fault("rms_norm", "scale_held_constant", "wrong gradient", WRONG),
    Fault("rms_norm", "no_weight_grad", "missing gradient", NO_GRADIENT),
    Fault("rms_norm", "overwrites_upstream", "overwrites its caller's tensors", OVERWRITTEN),
    Fault("rms_norm", "truncating_cast", "truncating cast", "truncat", dtypes=BFLOAT16, status="warn"),
    Fault("rms_norm", "narrow_atomics", "16-bit accumulation", WRONG, "size", NARROW),
    Fault("rms_norm", "padded_mean", "tail", WRONG, "size"),
    Fault("rms_norm", "no_eps", "missing eps", WRONG + "|" + NOT_FINITE, "values", shows_unrounded=True),
    Fault("rms_norm", "eps_outside_root", "missing eps", WRONG, "values", shows_unrounded=True),
    Fault("rms_norm", "narrow_squares", "narrow intermediate", WRONG + "|zero", "values", FLOAT16),
    Fault("rms_norm", "narrow_projection", "narrow intermediate", NOT_FINITE, "upstream", FLOAT16),
    Fault("rms_norm", "skips_frozen_input", "requires_grad subset", NO_GRADIENT, "requires_grad"),
    Fault("rms_norm", "shared_workspace", "shared workspace", WRONG, "interleaved"),
    Fault("rope", "interleaved_pairs", "wrong formula", WRONG),
    Fault("rope", "backward_not_inverted", "wrong gradient", WRONG),
    Fault("rope", "in_place", "overwrites its caller's tensors", OVERWRITTEN),
    Fault("rope", "dense_input", "assumes dense memory", NOT_FINITE + "|" + OUT_OF_BOUNDS, "layout"),
    Fault("rope", "half_of_block", "shape assumption", WRONG + "|" + UNWRITTEN, "size"),
    Fault("softmax", "pads_with_zero", "tail", WRONG, "size"),
    Fault("softmax", "capped_block", "size-switched path", UNWRITTEN, "size"),
    Fault(
        "softmax", "unit_column_stride", "assumes dense memory", NOT_FINITE + "|" + OUT_OF_BOUNDS, "layout"
    ),
    Fault("softmax", "offsets_in_32_bits", "32-bit offsets", OUT_OF_BOUNDS, "offsets"),
    Fault("softmax", "no_maximum", "extreme values", NOT_FINITE, "values"),
    Fault("softmax", "maximum_starts_at_zero", "extreme values", NOT_FINITE, "values"),
    Fault("softmax", "online_unguarded", "extreme values", NOT_FINITE, "values"),
    Fault("swiglu", "no_product_rule", "wrong gradient", WRONG),
    Fault("swiglu", "overwrites_saved", "overwrites its caller's tensors", OVERWRITTEN),
    Fault("swiglu", "falls_back_to_host", "no launch", "no launch", status="warn", needs_gpu=True),
    Fault("swiglu", "mask_off_by_one", "out of bounds", OUT_OF_BOUNDS, "size"),
    Fault("swiglu", "output_keeps_strides", "assumes dense memory", WRONG, "layout"),
    Fault("swiglu", "overflowing_sigmoid", "extreme values", NOT_FINITE, "values"),
    Fault("swiglu", "default_stream", "wrong stream", UNWRITTEN, "stream", needs_gpu=True),
)


def variants(op: str) -> tuple[str, ...]:
    return (*SOUND[op], *(fault.name for fault in FAULTS if fault.op == op))


def expect_variant(op: str, name: str) -> None:
    """A misspelt name would otherwise run as `plain`."""
    if name not in variants(op):
        raise KeyError(f"{op} has no variant {name!r}; choose from {', '.join(variants(op))}")
