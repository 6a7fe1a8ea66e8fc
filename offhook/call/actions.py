"""The state machine's outputs. The session performs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from offhook.call.events import ChangeVoice, DtmfReceived, Ended
from offhook.synthesis import TextSegment, Voice, VoiceChange

type Author = Literal["agent", "operator", "gateway"]


@dataclass(frozen=True)
class SendAudio:
    mulaw: bytes


@dataclass(frozen=True)
class SendMark:
    """The carrier returns a mark when the audio before it has been played or cleared."""

    name: str


@dataclass(frozen=True)
class ClearAudio:
    """Drop the audio that the carrier has not yet played."""


@dataclass(frozen=True)
class SendDtmf:
    """A SendMark follows, which the carrier returns when it has sent `digits`."""

    digits: str


@dataclass(frozen=True)
class StartSynthesis:
    reply_index: int
    voice: Voice


@dataclass(frozen=True)
class WriteText:
    segments: Sequence[TextSegment]
    last: bool = False
    flush: bool = False


@dataclass(frozen=True)
class UpdateSynthesisVoice:
    change: VoiceChange


@dataclass(frozen=True)
class PauseSynthesis:
    pass


@dataclass(frozen=True)
class ResumeSynthesis:
    buffered_s: float


@dataclass(frozen=True)
class CancelSynthesis:
    pass


@dataclass(frozen=True)
class Prompt:
    """The transcript of the caller's turn. If `last` is True, the turn has ended and the caller awaits a reply."""

    text: str
    last: bool = True
    language: str | None = None
    """The ISO 639-1 code of the language that the recognizer reported, if any."""


@dataclass(frozen=True)
class SpeculativePrompt:
    """The transcript of a turn that has probably ended. The next Prompt confirms it, unless it is cancelled.

    The agent may reply with Say events that carry `speculation_id`. It must cause no side effect before the Prompt.
    """

    speculation_id: int
    text: str


@dataclass(frozen=True)
class CancelSpeculation:
    pass


@dataclass(frozen=True)
class Interrupt:
    heard: str
    played_ms: int
    is_from_agent: bool = True
    """False for an announcement."""


@dataclass(frozen=True)
class ReplyPlayed:
    """A reply was played to its end."""

    text: str
    is_from_agent: bool = True


@dataclass(frozen=True)
class SpeakingChanged:
    speaker: Literal["agent", "caller"]
    is_speaking: bool


@dataclass(frozen=True)
class LatencyBreakdown:
    """Milliseconds from the caller's last sound to the reply's first audio, less any wait behind an earlier reply."""

    end_of_speech: int
    transcription: int
    agent: int = 0
    synthesis: int = 0


@dataclass(frozen=True, kw_only=True)
class AgentTurn:
    role: str = "agent"
    author: Author = "agent"
    text: str
    at_ms: int
    heard: str = ""
    interrupted: bool = False
    false_alarms: int = 0
    first_audio_ms: int | None = None
    delay_ms: LatencyBreakdown | None = None
    keypress: bool = False


@dataclass(frozen=True, kw_only=True)
class CallerTurn:
    role: str = "caller"
    text: str = ""
    at_ms: int
    keypress: bool = False
    """The digit is never stored, because it may be part of a card number or a PIN."""


@dataclass(frozen=True)
class SaveTurn:
    index: int
    turn: AgentTurn | CallerTurn


ToCarrier = SendAudio | SendMark | ClearAudio | SendDtmf
ToEngine = StartSynthesis | WriteText | UpdateSynthesisVoice | PauseSynthesis | ResumeSynthesis | CancelSynthesis
ToAgent = (
    Prompt
    | SpeculativePrompt
    | CancelSpeculation
    | Interrupt
    | DtmfReceived
    | ReplyPlayed
    | SpeakingChanged
    | ChangeVoice
)
Action = ToCarrier | ToEngine | ToAgent | SaveTurn | Ended
