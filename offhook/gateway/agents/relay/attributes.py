"""Maps <ConversationRelay> attributes to a CallConfig. Unknown attributes and invalid values are logged and ignored."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import structlog

from offhook.call.config import CallConfig, InputType
from offhook.http_client import sanitize_line

log = structlog.get_logger()

INPUTS = {"any": InputType.ANY, "true": InputType.ANY, "speech": InputType.SPEECH, "dtmf": InputType.DTMF}
INPUTS |= {"none": InputType.NONE, "false": InputType.NONE}
_BOOLEANS = {"true": True, "false": False}
_SENSITIVITIES = {"high": 0, "medium": 0.3, "low": math.inf}
_FIELD_BY_ATTRIBUTE: dict[str, tuple[str, Mapping[str, Any]]] = {
    "interruptible": ("interruptible", INPUTS),
    "reportInputDuringAgentSpeech": ("reported_during_speech", INPUTS),
    "dtmfDetection": ("reports_keys", _BOOLEANS),
    "preemptible": ("preemptible", _BOOLEANS),
    "interruptSensitivity": ("stop_after_s", _SENSITIVITIES),
    "ignoreBackchannel": ("ignores_backchannels", _BOOLEANS),
    "partialPrompts": ("partial_prompts", _BOOLEANS),
}
_FREE_TEXT_ATTRIBUTES = {"url", "welcomeGreeting", "voice", "hints", "events", "debug"}
_FREE_TEXT_ATTRIBUTES |= {"language", "ttsLanguage", "transcriptionLanguage"}
_LANGUAGE_ATTRIBUTES = {"code", "voice", "hints"}
MAX_HINTS = 500
MAX_HINT_CHARS = 100
MIN_SPEECH_TIMEOUT_MS = 600
MAX_SPEECH_TIMEOUT_MS = 5000


def parse_call_config(
    attributes: Mapping[str, str], defaults: CallConfig, languages: Sequence[Mapping[str, str]] = ()
) -> CallConfig:
    changes: dict[str, Any] = {"reports_keys": False}
    for attribute, (field, values) in _FIELD_BY_ATTRIBUTE.items():
        if (value := attributes.get(attribute, "").strip().lower()) in values:
            changes[field] = values[value]
    if (timeout := attributes.get("speechTimeout", "").strip()).isdecimal():
        changes["end_of_turn_s"] = min(max(float(timeout), MIN_SPEECH_TIMEOUT_MS), MAX_SPEECH_TIMEOUT_MS) / 1000
    if hints := _parse_hints([attributes, *languages]):
        changes["hints"] = hints
    return replace(defaults, **changes)


def parse_events(attributes: Mapping[str, str]) -> set[str]:
    return set(f"{attributes.get('events', '')} {attributes.get('debug', '')}".lower().split())


def log_ignored_attributes(attributes: Mapping[str, str], languages: Sequence[Mapping[str, str]]) -> None:
    for name, value in attributes.items():
        if not _is_supported(name, value.strip().lower()):
            log_ignored_once(sanitize_line(name, 100))
    for name in {name for language in languages for name in language} - _LANGUAGE_ATTRIBUTES:
        log_ignored_once(f"<Language {sanitize_line(name, 100)}>")


@lru_cache(maxsize=1000)
def log_ignored_once(name: str) -> None:
    log.warning("ignoring a ConversationRelay attribute, or its value, as unsupported", attribute=name)


def _is_supported(name: str, value: str) -> bool:
    if name in _FIELD_BY_ATTRIBUTE:
        return value in _FIELD_BY_ATTRIBUTE[name][1]
    if name == "welcomeGreetingInterruptible":
        return value in INPUTS
    if name == "speechTimeout":
        return value == "auto" or value.isdecimal()
    return name in _FREE_TEXT_ATTRIBUTES


def _parse_hints(elements: Sequence[Mapping[str, str]]) -> tuple[str, ...]:
    hints = (hint.strip()[:MAX_HINT_CHARS] for element in elements for hint in element.get("hints", "").split(","))
    return tuple(dict.fromkeys(filter(None, hints)))[:MAX_HINTS]
