"""`--sanitize`: each point's kernel runs again under each of compute-sanitizer's tools."""
