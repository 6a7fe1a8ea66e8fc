"""Turn-taking and playout accounting. This package does no I/O and reads no clock: callers pass the time in."""
