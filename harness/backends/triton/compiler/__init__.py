"""Asks Triton's own compiler what it makes of a launch for an H100. That needs no GPU.

The front end sees every kernel, and makes nearly all refusals. The back end costs ten times as much, so it
sees only a kernel whose IR holds something that it might refuse.
"""
