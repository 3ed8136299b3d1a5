"""Contract checks, and the points that probes derive."""
