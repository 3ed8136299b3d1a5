"""Case files: their schema, loading with positions, and expansion to points. No torch."""
