"""What a case's tolerances would let through, and tiers that fit its kernel."""
