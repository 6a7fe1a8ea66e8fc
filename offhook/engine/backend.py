"""The interface between the scheduler and a model. Generations propose steps, and the scheduler batches them."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, runtime_checkable

from offhook.synthesis import Pcm, Voice
from offhook.voices import ModelCapabilities, ReferenceAudio

HEADROOM = 0.6
"""The fraction of its measured throughput that a backend reports as capacity. The rest absorbs prompts and bursts."""


class StepStage(IntEnum):
    """A step's position in the pipeline that produces a chunk. Running later stages first aligns the requests."""

    FIRST = 0
    SECOND = 1
    PROMPT = 2
    """Prefills a new generation, so that it can share later steps with the others."""
    AUDIO = 3
    """Decodes the earlier stages' output to audio."""


@dataclass(frozen=True, eq=False, slots=True)
class StepType:
    """Generations whose next step has the same type can share a batch."""

    name: str
    max_batch: int
    stage: StepStage = StepStage.FIRST


class Chunk(NamedTuple):
    pcm: Pcm
    last: bool = False
    runaway: bool = False
    """The generation was truncated, because it ran far too long for its text."""


class Capacity(NamedTuple):
    stream_count: int
    """The number of concurrent real-time streams."""
    turnaround_s: float
    """The time for a full batch to get its next chunk."""


ONE_STREAM = Capacity(stream_count=1, turnaround_s=0)
"""The capacity for one text at a time, which needs no warm-up."""


class VoiceResolver(Protocol):
    """Validates voices without the model. It is immutable and picklable, because every client gets a copy."""

    def resolve_voice(self, voice: Voice) -> Voice:
        """Fill in the defaults, or raise InvalidVoiceError. A cloning model leaves `voice.name` unchecked."""


class Generation(Protocol):
    """The model's state for one segment of text."""

    def get_text_capacity(self, text: str) -> int:
        """Return how many leading characters of `text` still fit."""

    def feed_text(self, text: str, *, last: bool) -> None: ...

    def get_next_step(self, chunk_s: float) -> StepType | None:
        """Return the next step for a chunk of at most `chunk_s` seconds, or None if none is ready.

        The scheduler caches the result. It may change only with `chunk_s`, new text, a step, or a loaded voice.
        """


type Collect = Callable[[], Sequence[Chunk]]
"""Waits for a launched step. Returns one chunk per generation, or none if the step type produces no audio."""


class Backend[G: Generation](Protocol):
    sample_rate: int
    supports_streaming_text: bool
    """Whether a generation may span sentences, and start before its text is complete."""
    pipeline_depth: int
    """How many steps the device can still be running while the host schedules the next."""

    @property
    def gpu_memory_bytes(self) -> int: ...

    @property
    def capabilities(self) -> ModelCapabilities: ...

    @property
    def voice_resolver(self) -> VoiceResolver: ...

    def warm_up(self) -> Capacity: ...

    def begin_generation(self, slot: int, voice: Voice, *, stream_text: bool) -> G:
        """Start a generation, discarding the previous state of `slot`."""

    def begin_dummy_generation(self, slot: int) -> G:
        """Start a generation whose audio is discarded, in a voice that always exists."""

    def launch_step(self, step_type: StepType, batch: Sequence[G]) -> Collect: ...


class Cloner(Protocol):
    """A backend that clones voices. `register_voice` runs on another thread than the scheduler's."""

    def validate_transcript(self, transcript: str) -> None:
        """Raise InvalidVoiceError if a recording with this `transcript` could not be registered."""

    def register_voice(self, name: str, recording: ReferenceAudio) -> None: ...

    def unregister_voice(self, name: str) -> None: ...


@runtime_checkable
class VoiceLoader(Protocol):
    """A backend that loads a voice on first use. Until it calls `on_loaded`, its generations have no next step."""

    on_loaded: Callable[[], None]

    def load_voice(self, name: str) -> Future[Any]: ...
