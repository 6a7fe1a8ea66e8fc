"""`offhook loadtest speech`: open-loop load on any OpenAI-compatible speech server."""
