"""The mutation benchmark: `python -m benchmarks.mutation`."""
