"""Converts between language names (speech models), BCP 47 tags (carriers) and ISO 639-1 codes (recognizers)."""

CODES = {
    "English": "en",
    "Chinese": "zh",
    "French": "fr",
    "German": "de",
    "Italian": "it",
    "Japanese": "ja",
    "Korean": "ko",
    "Portuguese": "pt",
    "Russian": "ru",
    "Spanish": "es",
}
_TAGS = CODES | {"Auto": "multi"}
_NAMES = {tag: name for name, tag in _TAGS.items()}
_CODE_ALIASES = {"cmn": "zh", "nb": "no"}  # Whisper's codes for Mandarin and Bokmål.
LANGUAGES = frozenset(_TAGS)


def get_language_name(tag: str | None) -> str | None:
    """Return an unknown `tag` unchanged, because it may already be a name."""
    return tag and _NAMES.get(_parse_primary_subtag(tag), tag)


def get_language_tag(name: str | None) -> str:
    return "en-US" if name == "English" else _TAGS.get(name or "", "multi")


def get_language_code(tag: str) -> str | None:
    """Return None if `tag` has no two-letter code, so that the recognizer detects the language."""
    return code if len(code := _parse_primary_subtag(tag)) == 2 else None


def _parse_primary_subtag(tag: str) -> str:
    code = tag.strip().lower().replace("_", "-").partition("-")[0]
    return _CODE_ALIASES.get(code, code)
