"""Named agents: reads the `--agents` file, and keeps its definitions current."""
