"""Routes for load balancers and Prometheus. They need no API key, and expose no caller data."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import asdict
from typing import NamedTuple

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from offhook.gateway.api.bodies import create_json_response
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.sessions.admission import AdmissionController
from offhook.gateway.sessions.manager import SessionManager
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.heartbeat import NodeHeartbeat
from offhook.synthesis import EngineCounters, EngineLoad

GAUGES = {
    "ready": "1 if this node would answer and record a call",
    "draining": "1 if this node is stopping",
    "store_writable": "1 if this node's latest write to Redis succeeded",
    "calls": "Live calls",
    "max_calls": "The maximum number of concurrent calls on this node",
    "unsaved_calls": "Calls whose latest changes have not reached Redis",
    "queue_depth": "Streams that wait for a slot or for their first audio",
    "batch_size": "Streams in the engine's latest step",
    "gpu_memory_bytes": "GPU memory that the engine holds",
}
COUNTERS = {
    "characters": "Characters that the engine was asked to speak",
    "cancellations": "Streams that were cancelled before synthesis finished",
    "refusals": "Speech requests that were refused because the engine was busy",
    "runaways": "Generations that were truncated because they did not stop",
    "underruns": "Chunks that were ready only after the listener's buffer was empty",
}


class _Snapshot(NamedTuple):
    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


class Monitoring:
    def __init__(
        self,
        engine: EngineHandle,
        admission: AdmissionController,
        session_manager: SessionManager,
        store: CallStore,
        heartbeat: NodeHeartbeat,
        registry: CollectorRegistry,
    ) -> None:
        self._engine = engine
        self._admission = admission
        self._session_manager = session_manager
        self._store = store
        self._heartbeat = heartbeat
        self._registry = registry
        self.fetch_node_metrics: Callable[[], Awaitable[Iterable[Metric]]] = self.collect_own_metrics
        """Replaced on a node with several workers."""

    def create_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/health", self._get_health),
            web.get("/ready", self._get_readiness),
            web.get("/metrics", self.get_metrics),
        ]

    async def collect_own_metrics(self) -> list[Metric]:
        return list(self._iter_metrics())

    def _iter_metrics(self) -> Iterator[Metric]:
        synthesizer = self._engine.loaded.synthesizer if self._engine.loaded else None
        values = {
            "ready": not self._admission.get_unready_cause(),
            "draining": self._engine.is_draining,
            "store_writable": not self._heartbeat.failure,
            "calls": len(self._session_manager.sessions),
            "max_calls": self._admission.max_calls,
            "unsaved_calls": self._store.unsaved_count,
            **(synthesizer.get_load() if synthesizer else EngineLoad())._asdict(),
            **asdict(synthesizer.counters if synthesizer else EngineCounters()),
        }
        for family, descriptions in ((GaugeMetricFamily, GAUGES), (CounterMetricFamily, COUNTERS)):
            for name, description in descriptions.items():
                yield family(f"offhook_{name}", description, value=values[name])
        yield from self._registry.collect()

    async def _get_health(self, _: web.Request) -> web.Response:
        is_alive = self._engine.is_healthy
        return create_json_response({"alive": is_alive}, 200 if is_alive else 503)

    async def _get_readiness(self, _: web.Request) -> web.Response:
        if cause := self._admission.get_unready_cause():
            return create_json_response({"ready": False, "cause": cause}, 503)
        return create_json_response({"ready": True})

    async def get_metrics(self, _: web.Request) -> web.Response:
        body = generate_latest(_Snapshot(await self.fetch_node_metrics()))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})
