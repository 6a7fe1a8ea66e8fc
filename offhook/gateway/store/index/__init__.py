"""The search index of finished calls. `layout.py` describes its format."""
