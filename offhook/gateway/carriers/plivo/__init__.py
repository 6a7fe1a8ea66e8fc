"""Plivo, through its XML and audio streaming."""
