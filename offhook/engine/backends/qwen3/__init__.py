"""Qwen3-TTS 12Hz. Its steps have static shapes, keep state per slot, and read no tensor on the host."""
