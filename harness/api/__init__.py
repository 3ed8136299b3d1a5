"""`harness.check`, `harness.run`, and the tests that the pytest plugin collects."""
