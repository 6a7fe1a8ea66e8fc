"""The built-in agent for OpenAI-compatible chat servers."""
