"""The types that the engine and the gateway share."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypedDict

from offhook.errors import InvalidFieldError, InvalidVoiceError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Pcm = NDArray[np.float32]
    """Mono samples between -1 and 1."""
else:  # The settings import this file, and numpy would make --help a third slower.
    Pcm = object

MIN_SPEED = 0.25
MAX_SPEED = 4.0
MIN_CALL_SPEED = 0.5
MAX_CALL_SPEED = 2.0
MAX_INSTRUCTION_CHARS = 4096


class StreamFilter[In, Out](Protocol):
    """A stateful filter for one stream. Its output does not depend on how the input is chunked."""

    def push(self, chunk: In, /) -> Out: ...

    def flush(self) -> Out:
        """End the stream, and return any buffered output."""


class VoiceChange(TypedDict, total=False):
    """Only the fields that differ, so that changes from the agent and from an operator compose."""

    name: str | None
    language: str | None
    instructions: str
    speed: float


@dataclass(frozen=True)
class Voice:
    """The synthesis parameters. None selects the model's default."""

    name: str | None = None
    language: str | None = None
    instructions: str = ""
    seed: int = 0
    temperature: float | None = None
    speed: float = 1
    """The engine only paces its output by this. The consumer time-stretches the audio."""

    def compute_change(self, other: "Voice") -> VoiceChange:
        change = VoiceChange()
        if (self.name, self.language) != (other.name, other.language):  # Not every voice has every language.
            change["name"] = other.name
            change["language"] = other.language
        if self.instructions != other.instructions:
            change["instructions"] = other.instructions
        if self.speed != other.speed:
            change["speed"] = other.speed
        return change


@dataclass(frozen=True)
class TextSegment:
    """Normalized text that will not change. It includes its own whitespace."""

    text: str
    ends_sentence: bool = True
    pause_s: float = 0
    """The silence to insert after the text."""
    change: VoiceChange | None = None
    """The voice change to apply after the text."""

    def merge_change(self, change: VoiceChange) -> "TextSegment":
        return replace(self, change=self.change | change) if self.change else self


@dataclass
class AudioChunk:
    pcm: Pcm
    spoken_chars: int | None = None
    """Set at a known sentence end: the number of characters that the audio so far covers."""
    wait_s: float | None = None
    """Set on a reply's first chunk: the engine's time to first audio."""
    slack_s: float | None = None
    """Set on later chunks: the audio that the listener still had buffered. A negative value is an underrun."""
    speed: float = 1
    """The playback speed."""
    mulaw: bytes | None = None
    """Set instead of `pcm` by `StreamOptions.encodes_mulaw`: complete 20 ms frames at 8 kHz."""
    phone_encoder: StreamFilter[Pcm, bytes] | None = None
    """Set on the first chunk of such a stream that has `pcm`: the engine's encoder, for the consumer to continue."""


@dataclass(frozen=True)
class StreamOptions:
    paced: bool = True
    """Limit the lead over a listener who plays in real time."""
    trim_silence: bool = True
    stream_text: bool = False
    """Use the model's streaming text layout even for complete text."""
    yields_to_calls: bool = False
    """Use only the capacity that calls do not need, and be refused if there is none. Other streams are queued."""
    is_cacheable: bool = False
    """Many calls share this text, so cached audio is acceptable, whatever its seed."""
    encodes_mulaw: bool = False
    """Encode telephone audio in the engine, until a chunk needs time-stretching. Read it with `PhoneConverter`."""


REAL_TIME = StreamOptions()


@dataclass(frozen=True, kw_only=True)
class SchedulerConfig:
    """The scheduler's parameters. They are settings, and a load test can change them while the engine runs."""

    first_chunk_ms: int = 80
    """How much audio to make before any is sent. Qwen3-TTS rounds chunks down to 80, 160 or 320."""
    max_chunk_ms: int = 1000
    """The most that later chunks grow to."""
    max_batch: int = 1024
    """The most streams in one step, where the model has no lower limit."""
    priority: Literal["deadline", "first-audio", "playback"] = "deadline"
    """Whether new streams go before playing ones: when those can wait, always, or only when they are well ahead."""

    def __post_init__(self) -> None:
        for name, minimum, maximum in (
            ("first_chunk_ms", 80, 1000),
            ("max_chunk_ms", 80, 1000),
            ("max_batch", 1, 1024),
        ):
            if not minimum <= getattr(self, name) <= maximum:
                raise InvalidFieldError(name, f"{name} must be from {minimum} to {maximum}, not {getattr(self, name)}.")


@dataclass
class EngineCounters:
    """Totals since the engine started."""

    characters: int = 0
    cancellations: int = 0
    refusals: int = 0
    runaways: int = 0
    underruns: int = 0


class EngineLoad(NamedTuple):
    queue_depth: int = 0
    """The number of streams that wait for a slot or for their first audio."""
    batch_size: int = 0
    gpu_memory_bytes: int = 0


class SynthesisStream(Protocol):
    """One reply: text goes in as it is written, and audio comes out."""

    def write(self, segments: Sequence[TextSegment], *, last: bool) -> None: ...

    def flush(self) -> None:
        """Synthesize the text so far, however short or incomplete, without waiting for more."""

    def change_voice(self, change: VoiceChange) -> None:
        """Apply `change` from the next segment on, even if that text has already been written."""

    def pause(self) -> None:
        """Stop generating audio, but keep the stream's slot."""

    def resume(self, buffered_s: float) -> None:
        """Continue, for a listener who has `buffered_s` of audio left to play."""

    def close(self) -> None:
        """Cancel the remaining text. No more audio is yielded."""

    def __aiter__(self) -> AsyncIterator[AudioChunk]: ...


class Synthesizer(Protocol):
    model: str
    sample_rate: int
    capacity: int
    """The number of concurrent real-time streams."""
    counters: EngineCounters
    scheduler_config: SchedulerConfig

    @property
    def is_running(self) -> bool:
        """False if the engine has stopped or is stuck."""

    def get_load(self) -> EngineLoad: ...

    def reserve_slots(self, call_count: int) -> None:
        """Reserve one slot for each of `call_count` live calls."""

    def resolve_voice(self, voice: Voice) -> Voice:
        """Fill in the defaults, or raise InvalidVoiceError."""

    def open_stream(self, voice: Voice, options: StreamOptions = REAL_TIME) -> SynthesisStream: ...


def resolve_name(kind: str, requested: str | None, known: Collection[str], default: str) -> str:
    """Return the name in `known` that matches `requested`, ignoring case. `kind` is "voice" or "language"."""
    if requested is None:
        return default
    for name in known:
        if name.casefold() == requested.strip().casefold():
            return name
    raise InvalidVoiceError(kind, f"Unknown {kind} {requested!r}. This model has: {', '.join(sorted(known))}.")
