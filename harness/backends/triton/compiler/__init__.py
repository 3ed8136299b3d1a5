"""Asks Triton's own compiler what it makes of a launch for an H100. That needs no GPU."""
