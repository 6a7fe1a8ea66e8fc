"""The messages between an engine's clients and its core. They are plain data, so any transport can carry them."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from offhook.engine.backend import VoiceResolver
from offhook.errors import OffhookError
from offhook.synthesis import (
    AudioChunk,
    EngineCounters,
    EngineLoad,
    SchedulerConfig,
    StreamOptions,
    TextSegment,
    Voice,
    VoiceChange,
)
from offhook.voices import ModelCapabilities, ReferenceAudio

# Commands for one synthesis request. Each client numbers its own requests.


class OpenRequest(NamedTuple):
    request_id: int
    voice: Voice
    options: StreamOptions


class WriteText(NamedTuple):
    request_id: int
    segments: Sequence[TextSegment]
    last: bool
    delivery_lag_s: float
    """How long the client is taking to receive outputs. The first text decides the request's admission."""


class FlushText(NamedTuple):
    request_id: int


class ChangeVoice(NamedTuple):
    request_id: int
    change: VoiceChange


class AcknowledgeAudio(NamedTuple):
    """Flow control for an unpaced request: its reader has consumed `duration_s` more audio."""

    request_id: int
    duration_s: float


class PauseRequest(NamedTuple):
    request_id: int


class ResumeRequest(NamedTuple):
    request_id: int
    buffered_s: float


class CancelRequest(NamedTuple):
    request_id: int


# Commands for voices. Those with a `request_id` are answered by RequestFinished.


class LoadVoice(NamedTuple):
    request_id: int
    name: str


class ValidateTranscript(NamedTuple):
    request_id: int
    transcript: str


class RegisterVoice(NamedTuple):
    request_id: int
    name: str
    recording: ReferenceAudio


class UnregisterVoice(NamedTuple):
    name: str


# Commands for the whole engine.


class ReserveSlots(NamedTuple):
    call_count: int
    """This client's live calls. The core sums the counts of all clients."""


class ConfigureScheduler(NamedTuple):
    config: SchedulerConfig


class GetLoad(NamedTuple):
    """Answered by EngineLoad. The answer also shows that the core is not stuck."""


type RequestCommand = (
    WriteText | FlushText | ChangeVoice | AcknowledgeAudio | PauseRequest | ResumeRequest | CancelRequest
)
type VoiceCommand = LoadVoice | ValidateTranscript | RegisterVoice
type Command = (
    OpenRequest | RequestCommand | VoiceCommand | UnregisterVoice | ReserveSlots | ConfigureScheduler | GetLoad
)


# Outputs.


class EngineInfo(NamedTuple):
    """The first message that a client receives."""

    model: str
    sample_rate: int
    stream_count: int
    voice_resolver: VoiceResolver
    loads_voices_on_demand: bool
    capabilities: ModelCapabilities
    scheduler_config: SchedulerConfig
    load: EngineLoad


class AudioOutput(NamedTuple):
    request_id: int
    chunk: AudioChunk


class RequestFinished(NamedTuple):
    request_id: int
    error: Exception | None


type Output = AudioOutput | RequestFinished | EngineLoad | SchedulerConfig | ModelCapabilities
"""The last three are snapshots, which replace the client's copy."""


class OutputBatch(NamedTuple):
    """Everything that one step produced for one client."""

    outputs: list[Output]
    counters: EngineCounters
    batch_size: int
    sent_at: float
    """On the monotonic clock, which all processes of a machine share."""


type Message = EngineInfo | OutputBatch | None
"""What a client receives. None means that the connection has ended."""


def detach_error(error: BaseException | None) -> Exception | None:
    """Return a picklable copy of `error`, without the traceback, which references the engine's state."""
    if error is None:
        return None
    return copy.copy(error) if isinstance(error, OffhookError) else RuntimeError(str(error) or repr(error))
