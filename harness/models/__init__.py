"""`harness.compare_models`: where two models part, module by module."""
