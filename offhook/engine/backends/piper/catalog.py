"""Derives a Piper voice's canonical name, language and file path from its name."""

import re
from pathlib import Path
from typing import NamedTuple

from offhook.errors import InvalidVoiceError
from offhook.hub import fetch_model

VOICES_REPOSITORY = "rhasspy/piper-voices"
DEFAULT_VOICE = "en_US-ljspeech-medium"
# A voice's language must be known before its files are downloaded. An unlisted language is named by its code.
_LANGUAGES = {
    "ar": "Arabic", "bg": "Bulgarian", "ca": "Catalan", "cs": "Czech", "cy": "Welsh", "da": "Danish", "de": "German",
    "el": "Greek", "en": "English", "es": "Spanish", "eu": "Basque", "fa": "Farsi", "fi": "Finnish", "fr": "French",
    "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian", "id": "Indonesian", "is": "Icelandic", "it": "Italian",
    "ja": "Japanese", "ka": "Georgian", "kk": "Kazakh", "ko": "Korean", "lb": "Luxembourgish", "lv": "Latvian",
    "ml": "Malayalam", "ne": "Nepali", "nl": "Dutch", "no": "Norwegian", "pl": "Polish", "pt": "Portuguese",
    "ro": "Romanian", "ru": "Russian", "sk": "Slovak", "sl": "Slovenian", "sr": "Serbian", "sv": "Swedish",
    "sw": "Swahili", "te": "Telugu", "tr": "Turkish", "uk": "Ukrainian", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip


class CatalogEntry(NamedTuple):
    name: str
    language: str
    file: str

    def resolve_language(self, requested: str | None) -> str:
        """Raise unless `requested` is this voice's language, a tag for it such as nl-BE, or Auto."""
        normalized = (self.language if requested is None else requested).strip().casefold()
        matches_code = normalized.partition("-")[0] == self.name.partition("_")[0]
        if not (matches_code or normalized in (self.language.casefold(), "auto")):
            cause = f"{self.name} speaks {self.language}, not {requested!r}. With Piper, the voice sets the language."
            raise InvalidVoiceError("language", cause)
        return "Auto" if normalized == "auto" else self.language


def parse_voice_name(name: str) -> CatalogEntry:
    """Parse `name`, without checking that the voice exists."""
    match = re.fullmatch(r"([a-z]{2,3})_([a-z]{2})-(\w{1,64})-(x_low|low|medium|high)", name.strip().lower())
    if not match:
        raise InvalidVoiceError("voice", f"Unknown voice {name!r}. Piper's voices have names like {DEFAULT_VOICE}.")
    code, region, speaker, quality = match.groups()
    locale = f"{code}_{region.upper()}"
    name = f"{locale}-{speaker}-{quality}"
    return CatalogEntry(name, _LANGUAGES.get(code, code), f"{code}/{locale}/{speaker}/{quality}/{name}.onnx")


def list_voice_files(name: str) -> list[str]:
    """Return the repository paths of the voice's model and config."""
    file = parse_voice_name(name).file
    return [file, f"{file}.json"]


def fetch_voice_file(name: str) -> Path:
    """Return the path of the voice's model, downloading it if it is not cached."""
    files = list_voice_files(name)
    return fetch_model(VOICES_REPOSITORY, files) / files[0]
