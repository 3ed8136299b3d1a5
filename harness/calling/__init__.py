"""Calls a kernel or a reference: targets, signatures, outputs and gradients."""
