"""Carriers connect callers to the gateway. Each has its own package."""
