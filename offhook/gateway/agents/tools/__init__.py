"""The tools that an LLM agent can call: the user's HTTP endpoints and MCP servers, and call control."""
