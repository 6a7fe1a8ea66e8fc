"""What a node has only one of, however many workers it has: its port, its private Redis and its models."""

import asyncio
import atexit
import os
import socket
import threading
import uuid
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from functools import partial
from typing import NamedTuple

from aiohttp import web

from offhook.engine.client import EngineClient
from offhook.engine.core import EngineCore
from offhook.engine.models import get_default_model, load_core
from offhook.engine.thread import run_core_thread
from offhook.gateway.api.monitoring import Monitoring
from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.http_server import open_listener, serve_app
from offhook.gateway.sessions.call_counts import CallCounts
from offhook.gateway.store.embedded_redis import run_embedded_redis
from offhook.recognition.transcriber import Transcriber, load_transcriber
from offhook.settings import Settings


class Models(NamedTuple):
    engine: EngineClient
    transcriber: Transcriber | None


class NodeResources:
    """Creates each resource in this process. `workers.resources.SharedResources` connects to it instead."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.node_id = uuid.uuid4().hex
        """Identifies the node's call slots."""
        self.worker_id = self.node_id
        """Identifies this process in leases, heartbeats and commands. It starts with `node_id`."""
        self.call_counts = CallCounts()
        self.is_replacement = False
        """Whether other workers were already serving the port when this one started."""

    def open_socket(self) -> socket.socket:
        return open_listener(self.settings.host, self.settings.port)

    def serve_app(self, app: web.Application, listener: socket.socket) -> AbstractAsyncContextManager[object]:
        return serve_app(app, listener)

    def open_redis(self) -> AbstractAsyncContextManager[str]:
        """Yield the server's URL."""
        if self.settings.redis_url:
            return nullcontext(self.settings.redis_url)
        return run_embedded_redis(self.settings.data_dir.expanduser())

    @asynccontextmanager
    async def open_models(self) -> AsyncIterator[Models]:
        async with AsyncExitStack() as stack:
            # The transcriber loads first, because the engine allocates all remaining GPU memory.
            if transcriber := await run_in_daemon_thread(partial(load_configured_transcriber, self.settings)):
                stack.push_async_callback(transcriber.close)
            core = await run_in_daemon_thread(partial(load_configured_core, self.settings))
            yield Models(await stack.enter_async_context(run_core_thread(core)), transcriber)

    def share_carriers(self, carriers: list[CarrierAdapter]) -> list[CarrierAdapter]:
        """Return this worker's `carriers`, and any that only another worker can run."""
        return carriers

    def share_monitoring(self, monitoring: Monitoring) -> None:
        """Make `monitoring` report the metrics of all workers."""

    async def wait_for_workers(self) -> None:
        """Wait until every worker can admit calls."""


def load_configured_transcriber(settings: Settings) -> Transcriber | None:
    return load_transcriber(settings.stt, graphs=settings.graphs) if settings.transcribes else None


def load_configured_core(settings: Settings) -> EngineCore:
    core = load_core(
        settings.model or get_default_model(),
        settings.default_voice,
        kernels=settings.kernels,
        graphs=settings.graphs,
        cache_bytes=settings.greeting_cache_mb << 20,
    )
    core.scheduler.config = settings.scheduler_config
    return core


async def run_in_daemon_thread[T](function: Callable[[], T]) -> T:
    """Call `function` on a thread that is never joined, so that Ctrl-C does not wait for a model download."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_function, name="loader", daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        atexit.register(os._exit, 130)  # Native code that is still running would abort a normal exit.
        raise
