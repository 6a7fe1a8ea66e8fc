"""The speech models that the scheduler can run."""
