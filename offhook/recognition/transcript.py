"""The result of transcribing a caller's audio."""

from typing import NamedTuple


class Transcript(NamedTuple):
    text: str
    """Empty if the audio contains no words."""
    language: str | None = None
    """The ISO 639-1 code that was requested, or else the detected one. None if the recognizer reports none."""
