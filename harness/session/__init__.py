"""A run: its plan, the loop that drives it, and resuming. No torch."""
