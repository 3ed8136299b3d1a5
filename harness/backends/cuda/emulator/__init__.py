"""Runs unmodified CUDA C++ on the CPU: g++ compiles it, and each CUDA thread is a fiber."""
