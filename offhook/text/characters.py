"""Character classes for use inside a pattern's square brackets, and the markers passed between stages."""

UNSPACED = r"\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
"""Chinese and Japanese, where a word may end after any character."""
SYLLABIC = UNSPACED + r"\uac00-\ud7af"
"""`UNSPACED` plus Korean, which attaches particles and counters to a word."""
WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{SYLLABIC}]]"
"""A character that continues a word in an alphabetic script."""

SENTENCE_END = "\n"
MAX_PAUSE_S = 10
# A pause is encoded as one private-use character. The markup stage strips such characters from the input.
_PAUSE_BASE = 0xF0000
PAUSES = f"{chr(_PAUSE_BASE)}-{chr(_PAUSE_BASE + MAX_PAUSE_S * 1000)}"


def encode_pause(seconds: float) -> str:
    return chr(_PAUSE_BASE + round(min(seconds, MAX_PAUSE_S) * 1000))


def decode_pause(marker: str) -> float:
    return (ord(marker) - _PAUSE_BASE) / 1000
