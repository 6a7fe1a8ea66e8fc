"""Shares one transcriber, in the engine's process, among the workers."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import uvloop

from offhook.engine.core import EngineCore
from offhook.engine.process.channel import start_daemon_thread
from offhook.node_resources import load_configured_core, load_configured_transcriber
from offhook.recognition.transcriber import Transcriber
from offhook.recognition.transcript import Transcript
from offhook.settings import Settings
from offhook.workers.rpc import ProcessUnreachableError, call_remote, serve_handlers

HANDOVER_DELAY_S = 1


class SharedTranscriber:
    """Implements Transcriber in a worker."""

    def __init__(self, socket_path: Path, capacity: int) -> None:
        self.capacity = capacity
        self._socket_path = socket_path

    async def transcribe(self, mulaw: bytes, language: str | None, hints: Sequence[str] = ()) -> Transcript:
        try:
            transcript: Transcript = await call_remote(self._socket_path, "transcribe", mulaw, language, tuple(hints))
        except ProcessUnreachableError:
            # The engine has died too. That hands the call to another node, whereas this error would end it.
            await asyncio.sleep(HANDOVER_DELAY_S)
            raise
        return transcript

    async def close(self) -> None:
        pass


async def connect_transcriber(socket_path: Path) -> SharedTranscriber:
    return SharedTranscriber(socket_path, await call_remote(socket_path, "get_capacity"))


class ModelLoaders(NamedTuple):
    """Both run in the engine's process, so they must be picklable."""

    load_transcriber: Callable[[Settings], Transcriber | None] = load_configured_transcriber
    load_core: Callable[[Settings], EngineCore] = load_configured_core


def load_models(settings: Settings, socket_path: Path, loaders: ModelLoaders) -> EngineCore:
    """The transcriber loads first, because the engine allocates all remaining GPU memory."""
    if transcriber := loaders.load_transcriber(settings):
        listening = Future[None]()
        start_daemon_thread(uvloop.run, serve_transcriber(transcriber, socket_path, listening))
        listening.result()
    return loaders.load_core(settings)


async def serve_transcriber(transcriber: Transcriber, socket_path: Path, listening: Future[None]) -> None:
    async def get_capacity() -> int:
        return transcriber.capacity

    try:
        async with serve_handlers(socket_path, {"transcribe": transcriber.transcribe, "get_capacity": get_capacity}):
            listening.set_result(None)
            await asyncio.Future()
    except OSError as error:
        listening.set_exception(error)
