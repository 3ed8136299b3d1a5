"""The case model: its schema, its points and their ids. No torch."""
