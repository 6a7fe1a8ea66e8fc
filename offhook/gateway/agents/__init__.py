"""Agents decide what to say. Each translates between its own protocol and a call's events."""
