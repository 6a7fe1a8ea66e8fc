"""The HTTP API under /v1, and the monitoring routes."""
