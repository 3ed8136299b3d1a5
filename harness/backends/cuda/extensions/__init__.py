"""Torch's compiled extensions: `load_inline` and `load` on either device, and their launches on a GPU."""
