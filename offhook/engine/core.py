"""The engine's main loop: executes its clients' commands, steps the scheduler, and sends the outputs."""

import copy
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, cast

from offhook.engine import protocol
from offhook.engine.backend import Backend, Capacity, Cloner, VoiceLoader
from offhook.engine.cloned_voices import ClonedVoices
from offhook.engine.phone_encoding import PhoneEncodingBatch, PhoneEncodingSink
from offhook.engine.protocol import Command, EngineInfo, Output, OutputBatch
from offhook.engine.scheduling.audio_cache import AudioCache
from offhook.engine.scheduling.policy import Wait
from offhook.engine.scheduling.request import EventSink, RequestEvent, SynthesisRequest
from offhook.engine.scheduling.scheduler import Scheduler
from offhook.errors import OffhookError
from offhook.synthesis import AudioChunk

log = logging.getLogger(__name__)

type SendMessage = Callable[[protocol.Message], object]
"""Passes a message to one client without blocking."""


class Connection:
    """The core's end of one client's connection. Any thread may call `send` and `close`."""

    def __init__(self, core: "EngineCore", send_message: SendMessage) -> None:
        self.core = core
        self.send_message = send_message
        self.requests: dict[int, SynthesisRequest] = {}
        self.outputs: list[Output] = []
        self.call_count = 0

    def send(self, command: Command) -> None:
        self.core.call_soon(self.core.execute_command, self, command)

    def close(self) -> None:
        self.core.call_soon(self.core.remove_connection, self)

    def queue_event(self, request_id: int, event: RequestEvent) -> None:
        if isinstance(event, AudioChunk):
            self.outputs.append(protocol.AudioOutput(request_id, event))
        else:
            del self.requests[request_id]
            self.outputs.append(protocol.RequestFinished(request_id, protocol.detach_error(event)))


class EngineCore:
    """`connect`, `call_soon` and `stop` are thread-safe. The other methods run on the thread that calls `run`."""

    def __init__(self, backend: Backend[Any], capacity: Capacity, model: str = "", cache_bytes: int = 0) -> None:
        self.backend = backend
        self.scheduler = Scheduler(backend, capacity, time.monotonic)
        self._capacity = capacity
        self._model = model
        self._audio_cache = AudioCache(cache_bytes) if cache_bytes else None
        self._phone_batch = PhoneEncodingBatch()
        self._voice_revision = 0  # Part of each cache key, because a registration can give a name another voice.
        self._cloned_voices = ClonedVoices(cast(Cloner, backend))
        self._connections: list[Connection] = []
        self._inbox: SimpleQueue[tuple[Callable[..., None], tuple[Any, ...]]] = SimpleQueue()
        self._is_running = True
        if isinstance(backend, VoiceLoader):
            backend.on_loaded = partial(self.call_soon, self._handle_voice_loaded)

    def connect(self, send_message: SendMessage) -> Connection:
        connection = Connection(self, send_message)
        self.call_soon(self._add_connection, connection)
        return connection

    def call_soon[*Args](self, function: Callable[[*Args], None], *args: *Args) -> None:
        """Call `function` on the core's thread, between two steps."""
        self._inbox.put((function, args))

    def stop(self) -> None:
        self.call_soon(setattr, self, "_is_running", False)

    def run(self) -> None:
        """Serve the clients until `stop` is called or the backend is broken."""
        timeout_s = 0.0
        try:
            while self._is_running:
                self._process_inbox(timeout_s)
                self._send_outputs()
                decision = self.scheduler.step()
                self._send_outputs()
                timeout_s = decision.timeout_s if isinstance(decision, Wait) else 0
        except Exception:
            log.exception("The engine has stopped")
        finally:
            self._cloned_voices.close()
            for connection in self._connections:
                connection.send_message(None)

    def execute_command(self, connection: Connection, command: Command) -> None:
        match command:
            case protocol.OpenRequest():
                self._open_request(connection, command)
            case protocol.GetLoad():
                connection.outputs.append(self.scheduler.get_load())
            case protocol.ReserveSlots(call_count):
                connection.call_count = call_count
                self._update_reservation()
            case protocol.ConfigureScheduler(config):
                self.scheduler.config = config
                self._broadcast_output(config)
            case protocol.UnregisterVoice(name):
                self._cloned_voices.unregister_voice(connection, name)
            case protocol.LoadVoice() | protocol.ValidateTranscript() | protocol.RegisterVoice():
                finish = partial(self._finish_voice_command, connection, command)
                started = self._start_voice_command(connection, command)
                started.add_done_callback(lambda future: self.call_soon(finish, future))
            case _ if request := connection.requests.get(command.request_id):  # Otherwise it has already finished.
                self._update_request(request, command)

    def remove_connection(self, connection: Connection) -> None:
        """Cancel the client's requests, and release its reserved slots."""
        self._connections.remove(connection)
        self._cloned_voices.remove_client(connection)
        for request in list(connection.requests.values()):
            self.scheduler.cancel_request(request)
        self._update_reservation()
        connection.send_message(None)

    def _add_connection(self, connection: Connection) -> None:
        self._connections.append(connection)
        info = EngineInfo(
            model=self._model,
            sample_rate=self.backend.sample_rate,
            stream_count=self._capacity.stream_count,
            voice_resolver=self.backend.voice_resolver,
            loads_voices_on_demand=isinstance(self.backend, VoiceLoader),
            capabilities=self.backend.capabilities,
            scheduler_config=self.scheduler.config,
            load=self.scheduler.get_load(),
        )
        connection.send_message(info)

    def _process_inbox(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for one item, and then process only those already queued, so that steps go on."""
        if timeout_s > 0:
            with suppress(Empty):
                self._process_item(None if timeout_s == math.inf else timeout_s)
        for _ in range(self._inbox.qsize()):
            self._process_item(None)

    def _process_item(self, timeout_s: float | None) -> None:
        function, args = self._inbox.get(timeout=timeout_s)
        function(*args)

    def _send_outputs(self) -> None:
        self._phone_batch.encode_chunks()
        for connection in self._connections:
            if outputs := connection.outputs:
                connection.outputs = []
                counters = copy.copy(self.scheduler.counters)
                connection.send_message(OutputBatch(outputs, counters, self.scheduler.batch_size, time.monotonic()))

    def _broadcast_output(self, output: Output) -> None:
        for connection in self._connections:
            connection.outputs.append(output)

    def _update_reservation(self) -> None:
        self.scheduler.reserve_slots(sum(connection.call_count for connection in self._connections))

    def _open_request(self, connection: Connection, command: protocol.OpenRequest) -> None:
        request_id, voice, options = command
        sink: EventSink = partial(connection.queue_event, request_id)
        if options.encodes_mulaw:
            sink = PhoneEncodingSink(sink, self._phone_batch, self.backend.sample_rate)
        request = SynthesisRequest(self.backend, voice, options, sink)
        if options.is_cacheable and self._audio_cache:
            request.enable_cache(self._audio_cache, self._voice_revision)
        connection.requests[request_id] = request
        self.scheduler.add_request(request)

    def _update_request(self, request: SynthesisRequest, command: protocol.RequestCommand) -> None:
        match command:
            case protocol.AcknowledgeAudio():
                self.scheduler.record_read(request, command.duration_s)
            case protocol.WriteText():
                request.delivery_lag_s = command.delivery_lag_s
                self.scheduler.write_text(request, command.segments, command.last)
            case protocol.FlushText():
                self.scheduler.flush_text(request)
            case protocol.ChangeVoice():
                request.change_voice(command.change)
            case protocol.PauseRequest():
                self.scheduler.pause_request(request)
            case protocol.ResumeRequest():
                self.scheduler.resume_request(request, command.buffered_s)
            case protocol.CancelRequest():
                self.scheduler.cancel_request(request)

    def _start_voice_command(self, connection: Connection, command: protocol.VoiceCommand) -> Future[Any]:
        """Start `command`. Anything slow runs on another thread."""
        cloner = cast(Cloner, self.backend)
        future = Future[None]()
        try:
            match command:
                case protocol.LoadVoice():
                    return cast(VoiceLoader, self.backend).load_voice(command.name)
                case protocol.RegisterVoice():
                    return self._cloned_voices.register_voice(connection, command.name, command.recording)
                case protocol.ValidateTranscript():
                    cloner.validate_transcript(command.transcript)
            future.set_result(None)
        except Exception as error:
            future.set_exception(error)
        return future

    def _finish_voice_command(
        self, connection: Connection, command: protocol.VoiceCommand, future: Future[Any]
    ) -> None:
        if (error := future.exception()) and not isinstance(error, OffhookError):
            log.error("%s failed", type(command).__name__, exc_info=error)
        self._voice_revision += isinstance(command, protocol.RegisterVoice)
        self._broadcast_output(self.backend.capabilities)
        connection.outputs.append(protocol.RequestFinished(command.request_id, protocol.detach_error(error)))

    def _handle_voice_loaded(self) -> None:
        self._broadcast_output(self.backend.capabilities)
        self.scheduler.recheck_generations()
