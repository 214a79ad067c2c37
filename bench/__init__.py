"""Benchmarks: `pytest bench`. docs/benchmarks.md gives the method."""
