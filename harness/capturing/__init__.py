"""Writes a case for each custom kernel that a program calls."""
