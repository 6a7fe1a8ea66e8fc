"""The live calls in this process."""
