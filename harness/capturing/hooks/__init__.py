"""Wraps the ways in which a program calls a custom kernel, for the rest of its process."""
