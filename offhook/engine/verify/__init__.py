"""Checks and times the engine on this machine, using only the engine's dependencies."""
