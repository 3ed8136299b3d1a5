"""The catalogue: an op file and a reference for each op."""
