"""A scenario's steps, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from offhook.call.events import EndReason
from offhook.loadtest.calls.utterances import CallerUtterance

FORMAT_VERSION = 1
DEFAULT_VOICE = "en_US-john-medium"
DEFAULT_TIMEOUT_S = 15.0
DEFAULT_INTERRUPT_DELAY_S = 0.5
MAX_DURATION_S = 600
MAX_TEXT_CHARS = 1000
PLACEHOLDER = "REPLACE_ME"
"""Marks a value that a call's record does not contain."""


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Play:
    path: Path
    utterance: CallerUtterance = field(repr=False)


@dataclass(frozen=True)
class Press:
    keys: str


type CallerInput = Say | Play | Press


@dataclass(frozen=True)
class Interrupt:
    caller_input: CallerInput
    delay_s: float = DEFAULT_INTERRUPT_DELAY_S
    """From the start of the agent's reply."""


@dataclass(frozen=True)
class Wait:
    duration_s: float


@dataclass(frozen=True)
class ExpectedTool:
    name: str
    arguments: Mapping[str, str] = field(default_factory=dict)
    fails: bool = False


@dataclass(frozen=True, kw_only=True)
class Expect:
    says: tuple[str, ...] = ()
    within_s: float | None = None
    tools: tuple[ExpectedTool, ...] = ()
    transferred_to: str | None = None
    end_reason: EndReason | None = None
    stays_connected: bool = False
    timeout_s: float | None = None

    @property
    def ends_call(self) -> bool:
        return bool(self.end_reason or self.transferred_to)


type Action = CallerInput | Interrupt | Wait | Expect


@dataclass(frozen=True)
class Step:
    line: int
    action: Action


@dataclass(frozen=True, kw_only=True)
class Scenario:
    path: Path
    name: str
    steps: tuple[Step, ...]
    to: str | None = None
    from_: str | None = None
    outbound: Mapping[str, object] | None = None
    """If set, the gateway is the caller, and these are the other fields of its dial request."""
    voice: str = DEFAULT_VOICE
    voice_line: int | None = None
    timeout_s: float = DEFAULT_TIMEOUT_S
    """The total silence of the agent after which a step fails."""
    utterances: Mapping[str, CallerUtterance] = field(default_factory=dict, repr=False)
    """The audio of each of `spoken_texts`. It is empty until they are synthesized."""

    @property
    def spoken_texts(self) -> dict[str, int]:
        """Each text that the caller says, with the line of its first step."""
        lines: dict[str, int] = {}
        for step in self.steps:
            caller_input = step.action.caller_input if isinstance(step.action, Interrupt) else step.action
            if isinstance(caller_input, Say):
                lines.setdefault(caller_input.text, step.line)
        return lines
