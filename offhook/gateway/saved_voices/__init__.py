"""Voices that users clone or design. `store/voices.py` stores them, and `api/voices.py` serves them."""
