"""Call recordings. Offsets count 8 kHz samples from the call's `answered_at`, the origin of each turn's `at_ms`."""
