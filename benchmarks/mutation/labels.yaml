# Why some mutants of liger-kernel 0.8.7 survive. Model-labelled, from the kernels and their wrappers.
#   equivalent (the default): no input that the wrapper can pass tells it from the original. It is not counted.
#   rounding: the same maths, rounded otherwise. It counts as a survivor, though it may be a sound kernel.
#   size: it is wrong only past 2^31 elements. On a CPU it is not run, and counts as a survivor.
# Each is [file, kind, lines], and then part of the mutated statement if that is needed to pick it out.

- reason: The wrapper makes both tensors dense and of one width, so the two strides are equal.
  mutants:
    - [softmax.py, stride, [26, 31, 51, 60, 62, 80, 81, 91, 113, 114, 120, 125, 126, 129, 133]]
    - [layer_norm.py, stride, [61, 62, 63, 138, 174]]
    - [relu_squared.py, stride, [22, 23, 48, 49, 50]]
    - [sparsemax.py, stride, [24, 25, 26]]
    - [rms_norm.py, stride, [97, 197, 198, 331, 384, 433]]
    - [poly_norm.py, stride, [53, 148, 150, 151, 199, 200, 201]]
    - [tvd.py, stride, [60]]
    - [modulated_rms_norm.py, stride, [64, 162, 163, 220, 229]]
    - [fused_add_rms_norm.py, stride, [71, 72, 73, 180, 181, 214]]
    - [rope.py, stride, [58, 59, 63, 64]]
    - [llama4_rope.py, stride, [56, 72, 85]]
    - [cross_entropy.py, stride, [99]]
    - [kl_div.py, stride, [63, 110, 111, 147, 148]]
    - [jsd.py, stride, [39, 40, 41, 42]]

- reason: Both are dense vectors, so the two strides are 1.
  mutants:
    - [cross_entropy.py, stride, [114, 117, 121, 123, 125, 127]]
    - [rms_norm.py, stride, [314]]
    - [fused_add_rms_norm.py, stride, [75]]

- reason: The first block's largest element always replaces it.
  mutants:
    - [cross_entropy.py, constant, [145]]

- reason: Equal values have been taken by the outer `tl.where`.
  mutants:
    - [tvd.py, bound, [98], "p >= q"]

- reason: It changes what a load's masked lanes hold, and those lanes reach only masked stores.
  mutants:
    - [softmax.py, constant, [60]]
    - [softmax.py, operator, [60], "other=float('inf')"]
    - [layer_norm.py, constant, [54, 55]]
    - [swiglu.py, constant, [79, 80, 99, 101, 102]]
    - [geglu.py, constant, [35, 36, 61, 62, 63]]
    - [relu_squared.py, constant, [25, 52, 53]]
    - [sparsemax.py, constant, [63, 103, 104]]
    - [rms_norm.py, constant, [104, 288]]
    - [dyt.py, constant, [43, 45, 50]]
    - [modulated_rms_norm.py, constant, [71, 73, 76]]
    - [qwen2vl_mrope.py, constant, [74, 75, 82, 83]]
    - [fused_add_rms_norm.py, constant, [82, 215]]
    - [group_norm.py, constant, [193, 198]]
    - [embedding.py, constant, [25, 33, 57, 64]]
    - [rope.py, constant, [69, 70, 83, 84, 91, 92]]
    - [llama4_rope.py, constant, [66, 73, 74, 86, 87], "other=1"]
    - [cross_entropy.py, constant, [219]]
    - [kl_div.py, constant, [120, 154]]

- reason: It changes what masked lanes hold, and a sum takes them only times another load's zeros.
  mutants:
    - [softmax.py, constant, [80, 113, 114, 125]]
    - [layer_norm.py, constant, [130, 142, 143]]
    - [rms_norm.py, constant, [192, 203, 204, 376, 386, 391]]
    - [dyt.py, constant, [79, 84, 85]]
    - [poly_norm.py, constant, [154]]
    - [modulated_rms_norm.py, constant, [157, 169, 170, 171]]
    - [fused_add_rms_norm.py, constant, [176, 185, 186]]
    - [group_norm.py, constant, [160]]

- reason: It changes lanes past the row's end, which a later mask leaves out again.
  mutants:
    - [sparsemax.py, constant, [34, 44, 95]]
    - [sparsemax.py, operator, [34]]
    - [sparsemax.py, mask, [44]]
    - [sparsemax.py, mask, [50], "> t_vec"]

- reason: No probability is negative, so any filler of zero or less loses the search for the largest.
  mutants:
    - [softmax.py, constant, [86, 108, 109, 116]]
    - [softmax.py, mask, [86, 116]]

- reason: The value next meets a float32 one, and so is promoted to float32 anyway.
  mutants:
    - [softmax.py, cast, [120]]
    - [cross_entropy.py, cast, [136, 146, 221]]
    - [layer_norm.py, cast, [56, 57, 131, 148, 149]]
    - [sparsemax.py, cast, [47, 54, 98, 104]]
    - [rms_norm.py, cast, [113, 216, 219, 297, 404]]
    - [dyt.py, cast, [41, 43, 77, 79, 84, 85]]
    - [poly_norm.py, cast, [143, 144, 145]]
    - [fused_add_rms_norm.py, cast, [90, 189, 203]]
    - [kl_div.py, cast, [79]]
    - [geglu.py, cast, [71], "geglu_a.to(dc_row.dtype)"]

- reason: The value is only compared with zero, or counted by a sum that widens it anyway.
  mutants:
    - [sparsemax.py, cast, [52, 94, 103]]

- reason: The lane that it lets in holds the difference of a value from itself.
  mutants:
    - [softmax.py, mask, [89, 128]]

- reason: The running sum starts by being multiplied by exp(-inf), which is zero.
  mutants:
    - [softmax.py, constant, [47]]
    - [cross_entropy.py, constant, [143, 144]]

- reason: With no smoothing, the terms that it lets in are zero, or are never used.
  mutants:
    - [cross_entropy.py, bound, [180, 317]]

- reason: It changes the arm of a `tl.where` only where the other arm is taken.
  mutants:
    - [utils.py, mask, [164], "(x / (u - 1.0))"]
    - [utils.py, constant, [164], "u == 1.0, 2.0"]

- reason: A table's row is twice as long as the half that is used, and the other lanes reach only masked stores.
  mutants:
    - [rope.py, bound, [68]]
    - [rope.py, mask, [69, 70]]

- reason: The block covers the whole row, so the loop runs once.
  mutants:
    - [sparsemax.py, operator, [97], "go_sum = "]
    - [sparsemax.py, operator, [98], "supp_cnt = "]

- reason: The count is at least 1 wherever the quotient is used.
  mutants:
    - [sparsemax.py, constant, [108], "1.1e-06"]

- reason: The grid has no spare program, so the guard never holds.
  mutants:
    - [llama4_rope.py, mask, [49]]
    - [llama4_rope.py, bound, [49]]
    - [llama4_rope.py, operator, [49]]

- reason: A masked row has the index 0, so it reads the table's first row to no effect, or adds zeros to it.
  mutants:
    - [embedding.py, mask, [32], "mask=mask_n[None, :],"]
    - [embedding.py, mask, [72], "mask=mask_n[None, :])"]

- label: size
  reason: A row's offset is computed in 32 bits, and the wrapper makes each tensor dense.
  mutants:
    - [softmax.py, cast, [22, 43, 76, 105]]
    - [layer_norm.py, cast, [49, 118]]
    - [swiglu.py, cast, [68, 89]]
    - [geglu.py, cast, [26, 51]]
    - [relu_squared.py, cast, [18, 44]]
    - [sparsemax.py, cast, [23, 81]]
    - [rms_norm.py, cast, [93, 182, 276, 366]]
    - [dyt.py, cast, [35, 37, 73, 75]]
    - [tvd.py, cast, [59]]
    - [poly_norm.py, cast, [48, 130]]
    - [modulated_rms_norm.py, cast, [59, 149]]
    - [qwen2vl_mrope.py, cast, [25]]
    - [fused_add_rms_norm.py, cast, [67, 167]]
    - [rope.py, cast, [37]]
    - [llama4_rope.py, cast, [42]]
    - [kl_div.py, cast, [62, 108, 146]]
    - [jsd.py, cast, [38]]
    - [utils.py, cast, [154]]

- label: rounding
  reason: An intermediate value is rounded to bfloat16 once more, or once less, as eager's may be.
  mutants:
    - [swiglu.py, cast, [81]]
    - [rms_norm.py, cast, [140, 148, 237, 320, 328, 427]]
    - [rms_norm.py, operator, [116, 139, 147, 236, 300, 319, 327, 425]]
    - [sparsemax.py, cast, [95]]
    - [modulated_rms_norm.py, cast, [101, 180, 210]]
    - [modulated_rms_norm.py, operator, [86, 100, 108, 179, 209]]
    - [fused_add_rms_norm.py, cast, [113, 118, 194]]
    - [fused_add_rms_norm.py, operator, [93, 112, 117, 193]]
    - [geglu.py, cast, [35, 45, 62]]
    - [geglu.py, cast, [71], "geglu_a.to(tl.float32)"]

- label: rounding
  reason: It changes a shift or a split that cancels in exact arithmetic, and only serves accuracy.
  mutants:
    - [sparsemax.py, constant, [41], "< 0.0"]
    - [softmax.py, operator, [86], "y, 1.0"]
    - [softmax.py, operator, [116], "tl.min("]
    - [softmax.py, bound, [117]]
    - [jsd.py, constant, [56, 57]]
