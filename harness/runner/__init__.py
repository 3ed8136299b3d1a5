"""One point from end to end, and the workers that run many."""
