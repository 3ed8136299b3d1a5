"""`harness judge`. A referee holds the references and the verdicts, and each candidate runs apart from it."""
