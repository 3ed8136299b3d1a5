"""What `harness new` writes."""
