"""One point from end to end: `prepare`, `execute` and `assess`."""
