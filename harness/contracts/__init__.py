"""What a kernel must not do, whatever its numbers: guard bands, poison, repeats."""
