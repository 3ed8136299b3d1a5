"""`harness fuzz`: a seeded search around a case's declared points."""
