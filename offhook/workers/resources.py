"""A worker's access to the resources that it shares with the node's other workers."""

import mmap
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from typing import Any

from aiohttp import web

from offhook.engine.process.parent import connect_engine
from offhook.gateway.api.auth import COUNT_WRONG_KEY
from offhook.gateway.api.monitoring import Monitoring
from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.http_server import open_runner
from offhook.gateway.sessions.call_counts import CallCounts
from offhook.gateway.sessions.worker_ids import generate_worker_id
from offhook.node_resources import Models, NodeResources
from offhook.workers.config import SIP_WORKER_INDEX, WorkerConfig
from offhook.workers.connections import create_routing_middleware, serve_connections
from offhook.workers.rpc import call_remote
from offhook.workers.sip import SipProxyAdapter
from offhook.workers.transcriber import connect_transcriber


class SharedResources(NodeResources):
    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config.settings)
        self.node_id = config.node_id
        self.worker_id = generate_worker_id(config.node_id, config.worker_index)
        self.call_counts = CallCounts(memoryview(mmap.mmap(config.call_counts_fd, 0)), config.worker_index)
        self.is_replacement = config.is_replacement
        self.handlers: dict[str, Callable[..., Awaitable[Any]]] = {}
        """What the node's other processes may call in this one."""
        self.call_supervisor = partial(call_remote, config.sockets.supervisor)
        self._config = config

    def open_socket(self) -> socket.socket:
        return socket.socket(fileno=self._config.listener_fd)

    @asynccontextmanager
    async def serve_app(self, app: web.Application, listener: socket.socket) -> AsyncIterator[None]:
        app[COUNT_WRONG_KEY] = lambda: self.call_supervisor("count_wrong_key")
        app.middlewares.append(create_routing_middleware(self._config))
        socket_path = self._config.sockets.get_connections_path(self._config.worker_index)
        async with open_runner(app) as runner:
            assert runner.server
            async with serve_connections(runner.server, listener, socket_path, self.call_counts):
                yield

    def open_redis(self) -> AbstractAsyncContextManager[str]:
        return nullcontext(self._config.redis_url)

    @asynccontextmanager
    async def open_models(self) -> AsyncIterator[Models]:
        async with connect_engine(await self.call_supervisor("wait_for_engine")) as engine:
            socket_path = self._config.sockets.transcriber
            yield Models(engine, await connect_transcriber(socket_path) if self.settings.transcribes else None)

    def share_carriers(self, carriers: list[CarrierAdapter]) -> list[CarrierAdapter]:
        if sip := next((carrier for carrier in carriers if carrier.name == SipProxyAdapter.name), None):
            self.handlers["dial_sip"] = sip.dial
        elif self.settings.sip_listen:
            socket_path = self._config.sockets.get_worker_path(SIP_WORKER_INDEX)
            return [SipProxyAdapter(socket_path, has_account=bool(self.settings.sip_account)), *carriers]
        return carriers

    def share_monitoring(self, monitoring: Monitoring) -> None:
        self.handlers["collect_metrics"] = monitoring.collect_own_metrics
        monitoring.fetch_node_metrics = partial(self.call_supervisor, "collect_metrics")

    async def wait_for_workers(self) -> None:
        await self.call_supervisor("wait_for_workers", self._config.worker_index)
