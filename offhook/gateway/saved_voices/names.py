"""Validates the names of saved voices."""

import re

from offhook.errors import InvalidFieldError
from offhook.voices import ModelCapabilities, normalize_voice_name

MAX_NAME_CHARS = 64
OPENAI_VOICES = frozenset(
    ("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage", "shimmer", "verse")
)
# Nodes that share a Redis may run different models, and a name must identify one voice on all of them.
_QWEN3_VOICES = ("aiden", "dylan", "eric", "ono_anna", "ryan", "serena", "sohee", "uncle_fu", "vivian")
_OTHER_VOICES = ("tone", "voice_design", r"[a-z]+_[a-z]+-\w+-(x_low|low|medium|high)")
_BUILT_IN = re.compile("|".join([*OPENAI_VOICES, *_QWEN3_VOICES, *_OTHER_VOICES]))


class VoiceExistsError(InvalidFieldError):
    def __init__(self, name: str) -> None:
        cause = f"A saved voice is already named {name!r}, ignoring case"
        super().__init__("name", f"{cause}. Choose another name, or overwrite it with --replace or replace=true.")


def validate_new_name(name: str, capabilities: ModelCapabilities | None = None) -> str:
    """Return `name` stripped, or raise InvalidFieldError if it is malformed or reserved."""
    name = validate_name_syntax(name)
    if is_built_in(name, capabilities):
        raise InvalidFieldError("name", f"The name {name!r} is kept for a built-in voice. Choose another.")
    return name


def validate_name_syntax(name: str) -> str:
    name = name.strip()
    if not (len(name) <= MAX_NAME_CHARS and name.isprintable() and name.strip(".") and "/" not in name):
        rule = f"1 to {MAX_NAME_CHARS} printable characters, with no slash, and not only dots"
        raise InvalidFieldError("name", f"A voice's name must be {rule}.")
    return name


def is_built_in(name: str, capabilities: ModelCapabilities | None) -> bool:
    """Return whether `name` is built in to a released model or to the loaded one, which may have its own speakers."""
    return bool(_BUILT_IN.fullmatch(normalize_voice_name(name)) or (capabilities and capabilities.has_voice(name)))
