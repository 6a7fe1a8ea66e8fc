"""Converts caller audio to speech events and transcripts, in batches across calls."""
