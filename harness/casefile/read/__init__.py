"""Nodes to a validated `Case`: one reader for each key, then checks on the whole."""
