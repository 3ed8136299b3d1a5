"""Kernels that are wrong on purpose, beside sound ones that merely round differently.

Each module has one op, and its `variant` argument picks the behaviour. catalogue.py lists the variants.
"""
