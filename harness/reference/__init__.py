"""What a kernel is held to: eager, float64, and the noise that rounding explains."""
