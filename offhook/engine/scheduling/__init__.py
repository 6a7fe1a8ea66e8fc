"""Selects which requests share each step. It holds no tensors and reads no clock."""
