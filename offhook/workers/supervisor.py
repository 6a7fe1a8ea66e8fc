"""Starts a node's processes, replaces a worker that dies, and drains and stops them in order. It holds no calls."""

import asyncio
import logging
import mmap
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import structlog
from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from offhook.credentials import Secrets
from offhook.engine.client import EngineClient
from offhook.engine.core import EngineCore
from offhook.engine.process.parent import EngineProcess, connect_engine, spawn_engine
from offhook.errors import OffhookError
from offhook.gateway.api.auth import WrongKeyLimiter
from offhook.gateway.http_server import format_url
from offhook.gateway.sessions.call_counts import ITEM_BYTES, CallCounts
from offhook.node_resources import NodeResources
from offhook.settings import Settings
from offhook.workers.config import SocketPaths, WorkerConfig
from offhook.workers.metrics import merge_metrics, select_cumulative
from offhook.workers.process import WorkerProcess
from offhook.workers.rpc import Handlers, serve_handlers
from offhook.workers.transcriber import ModelLoaders, load_models

log = structlog.get_logger()

MIN_RESTART_DELAY_S = 0.5
MAX_RESTART_DELAY_S = 30


class Supervisor:
    engine: EngineClient
    """Only monitors the engine."""

    def __init__(self, url: str, config: WorkerConfig, worker_count: int) -> None:
        self.url = url
        self.max_calls = 0
        self.workers: dict[int, WorkerProcess] = {}
        """The running workers, by index."""
        self.engine_process: EngineProcess | None = None
        self._config = config
        self._worker_count = worker_count
        self._call_counts = memoryview(mmap.mmap(config.call_counts_fd, 0))
        self._engine_loaded = asyncio.Event()
        self._loaded_indexes: set[int] = set()
        self._all_loaded = asyncio.Event()
        self._all_ready = asyncio.Event()
        self._is_stopping = False
        self._restart_count = 0
        self._wrong_key_limiter = WrongKeyLimiter()
        self._retired_metrics: list[Metric] = []

    @property
    def handlers(self) -> Handlers:
        """What the workers may call."""
        return {
            "wait_for_engine": self._wait_for_engine,
            "wait_for_workers": self._wait_for_workers,
            "report_ready": self._record_ready,
            "report_failure": self._record_failure,
            "collect_metrics": self._collect_metrics,
            "count_wrong_key": self._wrong_key_limiter.count_failure,
        }

    @asynccontextmanager
    async def run_processes(self, load_core: Callable[[], EngineCore]) -> AsyncIterator[None]:
        """Yield once every worker admits calls. The workers start first, to serve /health while the models load."""
        async with AsyncExitStack() as stack:
            engine_stack = await stack.enter_async_context(AsyncExitStack())  # The engine must outlive the workers.
            tasks = [asyncio.create_task(self._supervise_worker(index)) for index in range(self._worker_count)]
            stack.push_async_callback(self._stop_workers, tasks)
            tasks.append(asyncio.create_task(self._finish_startup(engine_stack, load_core)))
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)
            yield

    async def drain_calls(self, timeout_s: float) -> None:
        """A worker that has no calls keeps serving, since it may get a request about another worker's call."""
        self._is_stopping = True
        await asyncio.gather(*(worker.drain_calls(timeout_s) for worker in self.workers.values()))

    async def _finish_startup(self, stack: AsyncExitStack, load_core: Callable[[], EngineCore]) -> None:
        self.engine_process = await stack.enter_async_context(spawn_engine(load_core))
        self.engine = await stack.enter_async_context(connect_engine(self.engine_process.socket_path))
        self._engine_loaded.set()
        await self._all_ready.wait()

    async def _supervise_worker(self, index: int) -> None:
        """Keep a worker running at `index`. Raise OffhookError if it exits before the node has started."""
        delay_s = 0.0
        while not self._is_stopping:
            config = self._config._replace(worker_index=index, is_replacement=self._all_ready.is_set())
            try:
                worker = self.workers[index] = await WorkerProcess.spawn(config)
            except OSError as error:
                cause, was_ready = f"Cannot start a worker process: {error}", False
            else:
                cause, was_ready = await worker.wait_for_exit(), worker.was_ready
                del self.workers[index]
                CallCounts(self._call_counts, index).own_count = 0
                self._retired_metrics = merge_metrics(self._retired_metrics + select_cumulative(worker.metrics))
            if not self._all_ready.is_set():
                raise OffhookError(cause)
            if not self._is_stopping:
                delay_s = 0 if was_ready else min(max(2 * delay_s, MIN_RESTART_DELAY_S), MAX_RESTART_DELAY_S)
                log.error("replacing a worker", index=index, cause=cause, delay_s=delay_s)
                self._restart_count += 1
                await asyncio.sleep(delay_s)

    async def _stop_workers(self, tasks: list[asyncio.Task[None]]) -> None:
        """Raise OffhookError if a worker that had started fails to stop cleanly, as when it loses records."""
        self._is_stopping = True
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        workers = list(self.workers.values())
        await asyncio.gather(*(worker.stop() for worker in workers))
        if failures := [worker.failure for worker in workers if worker.failure and worker.was_ready]:
            raise OffhookError(" ".join(failures))

    async def _wait_for_engine(self) -> Path:
        await self._engine_loaded.wait()
        assert self.engine_process
        return self.engine_process.socket_path

    async def _wait_for_workers(self, index: int) -> None:
        self._loaded_indexes.add(index)
        if len(self._loaded_indexes) == self._worker_count:
            self._all_loaded.set()
        await self._all_loaded.wait()

    async def _record_ready(self, index: int, max_calls: int) -> None:
        self.max_calls = max_calls
        self.workers[index].was_ready = True
        if self._count_ready_workers() == self._worker_count:
            self._all_ready.set()

    async def _record_failure(self, index: int, message: str) -> None:
        self.workers[index].failure = message

    def _count_ready_workers(self) -> int:
        return sum(worker.was_ready for worker in self.workers.values())

    async def _collect_metrics(self) -> list[Metric]:
        await asyncio.gather(*(worker.refresh_metrics() for worker in self.workers.values()))
        own_metrics = [
            GaugeMetricFamily("offhook_workers", "Worker processes that are ready", self._count_ready_workers()),
            CounterMetricFamily("offhook_worker_restarts", "Worker processes that were replaced", self._restart_count),
            *ProcessCollector(registry=None).collect(),
        ]
        if process := self.engine_process:
            own_metrics += ProcessCollector(pid=lambda: process.pid, registry=None).collect()
            own_metrics += ProcessCollector("offhook_engine", lambda: process.pid, registry=None).collect()
        worker_metrics = (worker.metrics for worker in self.workers.values())
        return merge_metrics(chain(*worker_metrics, self._retired_metrics, own_metrics))


@asynccontextmanager
async def run_workers(
    settings: Settings, secrets: Secrets, loaders: ModelLoaders | None = None
) -> AsyncIterator[Supervisor]:
    """Run a node with `settings.workers` workers. By default, its models are those that `settings` names."""
    assert settings.workers
    resources = NodeResources(settings)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(resources.open_socket())
        redis_url = await stack.enter_async_context(resources.open_redis())
        sockets = SocketPaths(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="offhook-"))))
        call_counts = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        call_counts.write(bytes(settings.workers * ITEM_BYTES))
        log_level = logging.getLevelName(logging.getLogger("offhook").getEffectiveLevel())
        config = WorkerConfig(
            settings, secrets, resources.node_id, redis_url, listener.fileno(), sockets, call_counts.fileno(), log_level
        )
        supervisor = Supervisor(format_url(settings.host, listener), config, settings.workers)
        await stack.enter_async_context(serve_handlers(sockets.supervisor, supervisor.handlers))
        load_core = partial(load_models, settings, sockets.transcriber, loaders or ModelLoaders())
        async with supervisor.run_processes(load_core):
            yield supervisor
