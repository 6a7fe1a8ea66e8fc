"""Benchmarks of the whole GPU path: kernels, steps, speech requests and calls."""
