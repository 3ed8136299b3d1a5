"""Contract checks, derived points, shrinking and the audit."""
