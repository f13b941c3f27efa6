"""Measurements for docs/benchmarks.md, with plain reference versions beside ours."""
