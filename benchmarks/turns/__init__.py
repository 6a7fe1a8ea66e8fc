"""Plays recorded turns through live gateways, and measures recognition and turn-taking."""
