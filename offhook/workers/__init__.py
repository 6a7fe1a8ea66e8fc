"""Runs a node as several processes: a supervisor, the workers that hold the calls, and one for the models."""
