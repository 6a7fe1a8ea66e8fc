"""The webhook signature schemes that both the gateway and simulated callers use."""
