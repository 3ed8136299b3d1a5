"""Writes a script that shows a failure with torch and the kernel alone."""
