"""Several clients of one transcriber, and of one engine's saved voices."""

import asyncio
from concurrent.futures import Future

import numpy as np
import pytest

from offhook.engine.backend import Capacity
from offhook.engine.client import run_client
from offhook.engine.core import EngineCore
from offhook.engine.mailbox import Mailbox
from offhook.engine.thread import run_core_thread
from offhook.errors import OffhookError, OverloadedError
from offhook.recognition.transcript import Transcript
from offhook.voices import ReferenceAudio
from offhook.workers.transcriber import connect_transcriber, serve_transcriber
from tests.gateway.saved_voices.test_voice_library import FakeModel
from tests.support.gateway import wait_until


class EchoTranscriber:
    capacity = 7
    waiting_count = 0

    async def transcribe(self, mulaw, language, hints=()):
        if mulaw == b"overload":
            raise OverloadedError("Too many requests.")
        if mulaw == b"wait":
            self.waiting_count += 1
            try:
                await asyncio.Future()
            finally:
                self.waiting_count -= 1
        return Transcript(f"{len(mulaw)} {hints[0]}", language)


async def test_shared_transcriber_passes_results_errors_and_cancellation(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("offhook.workers.transcriber.HANDOVER_DELAY_S", 0)
    socket_path = tmp_path_factory.mktemp("s") / "transcriber"
    server = asyncio.create_task(serve_transcriber(model := EchoTranscriber(), socket_path, listening := Future()))
    await asyncio.wrap_future(listening)
    shared = await connect_transcriber(socket_path)
    assert shared.capacity == 7
    waiting = asyncio.create_task(shared.transcribe(b"wait", None))
    await wait_until(lambda: model.waiting_count)
    assert await shared.transcribe(bytes(1_000_000), "de", ["Ann"]) == Transcript("1000000 Ann", "de")
    with pytest.raises(OverloadedError, match="Too many requests"):
        await shared.transcribe(b"overload", None)
    waiting.cancel()
    await wait_until(lambda: not model.waiting_count)
    server.cancel()
    await asyncio.wait([server])
    with pytest.raises(OffhookError, match="transcriber process did not respond"):
        await shared.transcribe(b"audio", None)


async def test_saved_voice_is_cloned_once_and_kept_while_any_client_has_it(stack):
    core = EngineCore(model := FakeModel(), Capacity(1, 0))
    first = await stack.enter_async_context(run_core_thread(core))
    messages = Mailbox()
    second = await stack.enter_async_context(run_client(connection := core.connect(messages.put), messages.get))
    recording = ReferenceAudio(np.ones(10, np.float32), "one")
    await asyncio.gather(*(client.voices.register_voice("Ann", recording) for client in (first, second)))
    assert len(model.attempts) == 1
    first.voices.mark_unavailable("ann", "A replacement worker starts like this.")
    await first.voices.validate_transcript("")
    assert model.clones == {"ann": "one"}
    await second.voices.register_voice("Ann", recording._replace(transcript="two"))
    assert model.clones == {"ann": "two"}
    connection.close()
    await wait_until(lambda: not model.clones)
