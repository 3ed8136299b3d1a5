"""The result types and their files. No torch."""
