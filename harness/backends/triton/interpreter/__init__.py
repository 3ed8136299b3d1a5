"""Runs a Triton kernel on CPU tensors, one program after another, computing as an H100 does.

Triton's own front end checks the types, and the NumPy builder of Triton's interpreter does most of the
work. `builder` and `memory` mend that builder where it differs from a GPU. `rewrite` and `runtime` replace
the part that patches `triton.language` for the whole process, so compiling keeps working beside them.
"""
