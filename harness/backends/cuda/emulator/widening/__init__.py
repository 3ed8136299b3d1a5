"""Builds a kernel with every float widened to a double, by rewriting its preprocessed tokens."""
