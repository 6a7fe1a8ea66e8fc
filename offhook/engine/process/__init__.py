"""Runs the engine's core in a child process, with a Unix socket as the transport."""
