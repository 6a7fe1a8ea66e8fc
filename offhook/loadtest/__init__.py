"""Load tests for a speech server or a gateway, measured at the client."""
