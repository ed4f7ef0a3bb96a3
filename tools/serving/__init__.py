"""Runs Triton for tests and benchmarks. `python -m serving` measures the backend against peers."""
