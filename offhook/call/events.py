"""The state machine's inputs, which come from the carrier, the agent, the operator, recognition and the engine."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from offhook.call.config import InputType
from offhook.synthesis import Voice


class EndReason(StrEnum):
    CALLER_HUNG_UP = auto()
    AGENT_HUNG_UP = auto()
    OPERATOR_HUNG_UP = auto()
    TRANSFERRED = auto()
    REDIRECTED = auto()
    NOT_CONNECTED = auto()
    CALLER_SILENT = auto()
    TIME_LIMIT = auto()
    CONNECTION_LOST = auto()
    AGENT_FAILED = auto()
    HEARING_FAILED = auto()
    ENGINE_FAILED = auto()
    ENGINE_INTERRUPTED = auto()
    """Unlike ENGINE_FAILED, the error is not attributed to this call, so the call may be resumed."""
    STORE_FAILED = auto()
    GATEWAY_FAILED = auto()
    GATEWAY_FULL = auto()
    GATEWAY_NOT_READY = auto()
    GATEWAY_STOPPED = auto()
    ABANDONED = auto()
    """The call's stream never connected, or its node died."""


RESUMABLE_END_REASONS = (EndReason.CONNECTION_LOST, EndReason.GATEWAY_STOPPED, EndReason.ENGINE_INTERRUPTED)
"""After a session ends for one of these reasons, another session may resume the call."""


class TranscriptMode(Enum):
    """Which TranscriptReceived events the state machine needs."""

    NONE = auto()
    """No turn is in progress, so the recognizer discards its audio and text."""
    FINAL = auto()
    PARTIAL = auto()
    """Also transcribe while the caller is speaking."""


@dataclass(frozen=True)
class SpeechStarted:
    """The VAD detected a sound. Only a transcript shows whether it is words."""

    offset: int
    """The sound's start, in samples from the start of the caller's stream."""
    ago_s: float


@dataclass(frozen=True)
class SpeechStopped:
    """The sound has paused. The caller's turn may continue."""

    offset: int
    ago_s: float


@dataclass(frozen=True)
class TranscriptReceived:
    """The transcript of the caller's whole turn so far. It replaces any earlier one."""

    text: str
    language: str | None = None
    """An ISO 639-1 code."""
    is_final: bool = True
    """Whether the caller is silent, and `text` covers all of their speech. One such event follows a SpeechStopped."""
    error: str | None = None


@dataclass(frozen=True)
class DtmfReceived:
    digit: str


@dataclass(frozen=True)
class MarkReturned:
    name: str


@dataclass(frozen=True)
class HoldChanged:
    """On hold, the far end hears nothing, and its audio is not the caller's."""

    is_on_hold: bool


@dataclass(frozen=True, kw_only=True)
class ReplyOptions:
    """Overrides of the CallConfig for one reply, and of the call's voice for one token."""

    interruptible: InputType | None = None
    preemptible: bool | None = None
    voice: Voice | None = None


@dataclass(frozen=True)
class Say:
    """A whole reply, or its next token. Replies play in order."""

    text: str
    last: bool = True
    options: ReplyOptions = ReplyOptions()
    speculation_id: int | None = None
    """The SpeculativePrompt that this text answers, if any."""


@dataclass(frozen=True)
class ReplyPending:
    """The agent has started to generate a reply. The call waits for it as it does after a Prompt."""


@dataclass(frozen=True)
class PlayClip:
    mulaw: bytes
    times: int = 1
    options: ReplyOptions = ReplyOptions()


@dataclass(frozen=True)
class ChangeVoice:
    """Change the voice from the next sentence on."""

    voice: Voice
    applies_to_queued_text: bool = False
    """Whether the change also applies to text that was written earlier."""


@dataclass(frozen=True)
class SendDigits:
    """Send DTMF after any earlier replies. A w in `digits` is a pause of 0.5 s."""

    digits: str


@dataclass(frozen=True)
class Announce:
    """Speak an operator's `text` after any earlier replies."""

    text: str


@dataclass(frozen=True)
class InterruptReply:
    """An operator's request to interrupt the agent, as a barge-in would."""


@dataclass(frozen=True)
class Transfer:
    """The sender must have authorized `to`. With a `summary`, the callee hears it and can decline."""

    to: str
    summary: str = ""


@dataclass(frozen=True)
class AudioSynthesized:
    reply_index: int
    mulaw: bytes
    spoken_chars: int | None = None
    last: bool = False


@dataclass(frozen=True)
class SynthesisFailed:
    """The reply cannot be synthesized. It has already been retried."""

    reply_index: int
    error: str


@dataclass(frozen=True)
class TimerExpired:
    """The state machine's `next_timer_at` has been reached."""


@dataclass(frozen=True)
class Ended:
    reason: EndReason
    error: str | None = None
    handoff_data: str | None = None
    transfer_to: str | None = None


@dataclass(frozen=True)
class EndCall:
    """End the call after the queued replies have played."""

    handoff_data: str | None = None


@dataclass(frozen=True)
class AgentFailed:
    error: str


FromAgent = Say | ReplyPending | PlayClip | SendDigits | ChangeVoice | EndCall | Transfer | AgentFailed
FromOperator = Announce | InterruptReply | Transfer
FromCarrier = DtmfReceived | MarkReturned | HoldChanged
FromRecognition = SpeechStarted | SpeechStopped | TranscriptReceived
FromEngine = AudioSynthesized | SynthesisFailed
Event = FromAgent | FromOperator | FromRecognition | FromCarrier | FromEngine | TimerExpired | Ended
