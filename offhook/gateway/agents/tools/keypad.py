"""Private keypad entry. The digits exist only in this object's memory, and in the requests that it fills in."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import msgspec

from offhook.gateway.agents.tools.base import ToolError
from offhook.gateway.field_types import MAX_DIGITS
from offhook.gateway.tasks import wait_for_event

KEY_TIMEOUT_S = 15.0  # From the last key or speech. The call's idle prompt comes first by default.
TRAILING_KEY_S = 3.0
MIN_FRAGMENT_DIGITS = 4
NEAR_MATCH_DIGITS = 8

_PLACEHOLDER = re.compile(r"\[\[([^\[\]]{1,64})\]\]")
_SEPARATOR = r"(?:%[0-9A-F]{2}|\\[nrt]|[\W_]){0,3}"
_DIGIT_RUN = re.compile(rf"[0-9]{{{MIN_FRAGMENT_DIGITS},}}")


def format_placeholder(name: str) -> str:
    return f"[[{name}]]"


class PrivateKeypad:
    def __init__(self) -> None:
        self._digits_by_name: dict[str, str] = {}
        self._entries: list[tuple[str, str]] = []
        """Every completed entry's placeholder and digits, longest first, including those that were replaced."""
        self._keys: list[str] | None = None
        """The digits of the entry in progress."""
        self._length = 0
        self._is_complete = False
        self._activity = asyncio.Event()
        self._hides_keys_until = 0.0
        self._is_abandoned = False

    @property
    def is_collecting(self) -> bool:
        return self._keys is not None

    def handle_key(self, key: str) -> bool:
        """Return whether `key` is private. So are keys that overrun an entry, or continue an abandoned one."""
        now = asyncio.get_running_loop().time()
        if self._keys is None or self._is_complete:
            if not (self._is_abandoned or now < self._hides_keys_until):
                return False
        elif key == "*":
            self._keys.clear()
        elif key == "#":
            self._is_complete = bool(self._keys)  # Otherwise it ends the previous entry.
        elif key.isdecimal():
            self._keys.append(key)
            self._is_complete = len(self._keys) == self._length
        self._hides_keys_until = now + TRAILING_KEY_S
        self._activity.set()
        return True

    def handle_speech(self, *, is_caller: bool) -> None:
        self._is_abandoned &= not is_caller
        self._activity.set()

    def abandon_entry(self) -> None:
        """Keep keys private until the caller speaks, because they may be the rest of the number."""
        self._is_abandoned = True

    async def collect_digits(self, name: str, length: int | None) -> str:
        """Wait for `length` digits or #, and return their placeholder. Raise ToolError if they do not come."""
        if self.is_collecting:
            raise ToolError("The caller is still entering digits for an earlier request.")
        keys = self._keys = list[str]()
        self._length = length or MAX_DIGITS
        self._is_complete = self._is_abandoned = False
        try:
            while not self._is_complete:
                self._activity.clear()
                if not await wait_for_event(self._activity, KEY_TIMEOUT_S):
                    break
        finally:
            self._keys = None
        if not (self._is_complete or (keys and not length)):
            self.abandon_entry()
            raise ToolError(f"The caller entered {len(keys)} digits and stopped. Nothing was kept.")
        self._digits_by_name[name] = digits = "".join(keys)
        self._entries.append((format_placeholder(name), digits))
        self._entries.sort(key=lambda entry: -len(entry[1]))
        return format_placeholder(name)

    def substitute_digits(self, value: Any) -> Any:
        """Return the JSON `value` with digits in place of the placeholders in its strings."""
        match value:
            case dict():
                return {name: self.substitute_digits(member) for name, member in value.items()}
            case list():
                return [self.substitute_digits(item) for item in value]
            case str():
                return _PLACEHOLDER.sub(self._get_digits, value)
        return value

    def redact_digits(self, text: str) -> str:
        """Replace each echo of an entry, with or without separators, and each part of one, with its placeholder."""
        if self._entries and "\\" in text:
            with suppress(msgspec.DecodeError, RecursionError):  # JSON may escape a digit or a separator.
                text = msgspec.json.encode(msgspec.json.decode(text)).decode()
        for placeholder, digits in self._entries:
            text = re.sub(_build_echo_pattern(digits), placeholder, text)
        return _DIGIT_RUN.sub(self._redact_fragment, text) if self._entries else text

    def _get_digits(self, placeholder: re.Match[str]) -> str:
        if digits := self._digits_by_name.get(placeholder[1]):
            return digits
        raise ToolError(f"The tool was not run, because {placeholder[0]} holds no digits. Call collect_digits first.")

    def _redact_fragment(self, run: re.Match[str]) -> str:
        for placeholder, digits in self._entries:
            offsets = range(len(digits) - NEAR_MATCH_DIGITS + 1)
            if run[0] in digits or any(digits[offset : offset + NEAR_MATCH_DIGITS] in run[0] for offset in offsets):
                return placeholder
        return run[0]


def _build_echo_pattern(digits: str) -> str:
    """A short entry matches only a whole number, because it is part of many unrelated ones."""
    echo = _SEPARATOR.join(digits)
    patterns = [echo if len(digits) >= MIN_FRAGMENT_DIGITS else rf"(?<![0-9]){echo}(?![0-9])"]
    if digits.startswith("0") and int(digits):  # An echo as an integer has no leading zeros.
        patterns.append(rf"(?<![0-9]){int(digits)}(?![0-9])")
    return "|".join(patterns)
