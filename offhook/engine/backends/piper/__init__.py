"""Piper: real speech on any CPU."""
