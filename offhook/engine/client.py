"""The event loop's side of the engine. It sends commands, routes outputs, and keeps snapshots of the core's state."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Protocol
from weakref import WeakSet

from offhook.codecs import mulaw
from offhook.engine import protocol
from offhook.engine.protocol import Command, EngineInfo, Message, OutputBatch
from offhook.engine.scheduling.load_monitor import MAX_BUSY_COUNT
from offhook.engine.scheduling.request import RequestEvent
from offhook.engine.voices import EngineVoiceRegistry
from offhook.errors import EngineInterruptedError
from offhook.synthesis import (
    REAL_TIME,
    AudioChunk,
    EngineCounters,
    EngineLoad,
    SchedulerConfig,
    StreamOptions,
    TextSegment,
    Voice,
    VoiceChange,
)
from offhook.voices import ModelCapabilities

POLL_INTERVAL_S = 0.25
STUCK_TIMEOUT_S = 10  # A device that hangs raises nothing. This is shorter than a call's timeout for its reply.
LAG_SMOOTHING = 0.1
MAX_LAG_SAMPLE_S = 0.1  # One stall, such as a paused process, is not an overload.
STOPPED_MESSAGE = "The engine has stopped."


class Transport(Protocol):
    def send(self, command: Command, /) -> None:
        """Pass `command` to the core without blocking."""


class EngineClient:
    """Implements Synthesizer. `run_engine_thread` and `run_engine_process` create one."""

    def __init__(self, transport: Transport, info: EngineInfo) -> None:
        self.transport = transport
        self.model = info.model
        self.sample_rate = info.sample_rate
        self.capacity = info.stream_count
        self.counters = EngineCounters()
        self.voices = EngineVoiceRegistry(info, transport.send, self._execute_voice_command)
        self.open_streams = WeakSet[EngineStream]()
        """Includes those that the core has finished, but whose audio has not been read."""
        self.event_queues: dict[int, asyncio.Queue[RequestEvent]] = {}
        """The unfinished requests, by `request_id`."""
        self._scheduler_config = info.scheduler_config
        self._load = info.load
        self._delivery_lag_s = 0.0
        self._request_ids = itertools.count()
        self._is_connected = True
        self._unanswered_poll_count = 0

    @property
    def is_running(self) -> bool:
        return self._is_connected and self._unanswered_poll_count * POLL_INTERVAL_S <= STUCK_TIMEOUT_S

    @property
    def delivery_lag_s(self) -> float:
        """The average time that outputs wait for the event loop, or 0 if too few streams are open to cause it."""
        return self._delivery_lag_s if len(self.open_streams) > MAX_BUSY_COUNT else 0

    @property
    def scheduler_config(self) -> SchedulerConfig:
        return self._scheduler_config

    @scheduler_config.setter
    def scheduler_config(self, config: SchedulerConfig) -> None:
        self._scheduler_config = config
        self.transport.send(protocol.ConfigureScheduler(config))

    def get_load(self) -> EngineLoad:
        """Return the last snapshot, which may be POLL_INTERVAL_S old."""
        return self._load

    def reserve_slots(self, call_count: int) -> None:
        self.transport.send(protocol.ReserveSlots(call_count))

    def resolve_voice(self, voice: Voice) -> Voice:
        return self.voices.resolve_voice(voice)

    def open_stream(self, voice: Voice, options: StreamOptions = REAL_TIME) -> "EngineStream":
        voice = self.resolve_voice(voice)
        request_id = self._create_request()
        self.transport.send(protocol.OpenRequest(request_id, voice, options))
        return EngineStream(self, request_id, paced=options.paced)

    def handle_outputs(self, batch: OutputBatch) -> None:
        self.counters = batch.counters
        self._load = self._load._replace(batch_size=batch.batch_size)
        self._unanswered_poll_count = 0
        lag_s = min(time.monotonic() - batch.sent_at, MAX_LAG_SAMPLE_S)
        self._delivery_lag_s += LAG_SMOOTHING * (lag_s - self._delivery_lag_s)
        for output in batch.outputs:
            match output:
                case protocol.AudioOutput() if events := self.event_queues.get(output.request_id):
                    events.put_nowait(output.chunk)
                case protocol.RequestFinished():
                    self.finish_request(output.request_id, output.error)
                case EngineLoad():
                    self._load = output
                case SchedulerConfig():
                    self._scheduler_config = output
                case ModelCapabilities():
                    self.voices.capabilities = output

    def handle_disconnect(self) -> None:
        self._is_connected = False
        for request_id in list(self.event_queues):
            self.finish_request(request_id, EngineInterruptedError(STOPPED_MESSAGE))

    def finish_request(self, request_id: int, error: Exception | None) -> None:
        if events := self.event_queues.pop(request_id, None):
            events.put_nowait(error)

    async def poll_core(self) -> None:
        """Refresh the load, and detect a stuck core.

        This counts polls instead of reading a clock, so time during which this process was paused does not count.
        """
        while self._is_connected:
            await asyncio.sleep(POLL_INTERVAL_S)
            if not self._unanswered_poll_count:
                self.transport.send(protocol.GetLoad())
            self._unanswered_poll_count += 1

    def _create_request(self) -> int:
        if not self._is_connected:
            raise EngineInterruptedError(STOPPED_MESSAGE)
        request_id = next(self._request_ids)
        self.event_queues[request_id] = asyncio.Queue()
        return request_id

    async def _execute_voice_command(self, create_command: Callable[[int], protocol.VoiceCommand]) -> None:
        request_id = self._create_request()
        self.transport.send(create_command(request_id))
        if isinstance(error := await self.event_queues[request_id].get(), Exception):
            raise error


class EngineStream:
    """Implements SynthesisStream."""

    def __init__(self, client: EngineClient, request_id: int, *, paced: bool) -> None:
        self._client = client
        self._request_id = request_id
        self._paced = paced
        self._events = client.event_queues[request_id]
        self._is_closed = False
        client.open_streams.add(self)

    def write(self, segments: Sequence[TextSegment], *, last: bool) -> None:
        self._send_command(protocol.WriteText(self._request_id, tuple(segments), last, self._client.delivery_lag_s))

    def flush(self) -> None:
        self._send_command(protocol.FlushText(self._request_id))

    def change_voice(self, change: VoiceChange) -> None:
        self._send_command(protocol.ChangeVoice(self._request_id, change.copy()))

    def pause(self) -> None:
        self._send_command(protocol.PauseRequest(self._request_id))

    def resume(self, buffered_s: float) -> None:
        self._send_command(protocol.ResumeRequest(self._request_id, buffered_s))

    def close(self) -> None:
        self._is_closed = True
        self._client.open_streams.discard(self)
        self._send_command(protocol.CancelRequest(self._request_id))
        self._client.finish_request(self._request_id, None)

    async def __aiter__(self) -> AsyncIterator[AudioChunk]:
        while (event := await self._events.get()) is not None and not self._is_closed:
            if isinstance(event, Exception):
                raise event
            if not self._paced:
                duration_s = len(event.pcm) / self._client.sample_rate / event.speed
                duration_s += len(event.mulaw or b"") / mulaw.SAMPLE_RATE
                self._send_command(protocol.AcknowledgeAudio(self._request_id, duration_s))
            yield event
        self._client.open_streams.discard(self)

    def _send_command(self, command: protocol.RequestCommand) -> None:
        if self._request_id in self._client.event_queues:
            self._client.transport.send(command)


@asynccontextmanager
async def run_client(
    transport: Transport, receive_message: Callable[[], Awaitable[Message]]
) -> AsyncIterator[EngineClient]:
    """Wait for the core's first message, and yield a client that handles the later ones in the background."""
    if not isinstance(info := await receive_message(), EngineInfo):
        raise EngineInterruptedError(STOPPED_MESSAGE)
    client = EngineClient(transport, info)

    async def receive_outputs() -> None:
        try:
            while isinstance(batch := await receive_message(), OutputBatch):
                client.handle_outputs(batch)
        finally:
            client.handle_disconnect()

    tasks = [asyncio.create_task(receive_outputs()), asyncio.create_task(client.poll_core())]
    try:
        yield client
    finally:
        for task in tasks:
            task.cancel()
        client.handle_disconnect()
