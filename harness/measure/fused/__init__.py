"""The statistics in one pass over the tensors, in Triton."""
