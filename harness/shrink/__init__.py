"""The smallest point that fails in the same way, as a case, its tensors and a standalone script."""
