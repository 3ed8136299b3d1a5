"""Measuring a tensor against its references, and judging the measurements."""
