"""The server: it accepts calls, runs their sessions and stores their records."""
