"""The processes that run trials, here or on a Ray cluster, and their scheduler."""
