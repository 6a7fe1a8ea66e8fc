"""Outbound calls and transfers: allowed destinations, the rate limit and idempotency."""
