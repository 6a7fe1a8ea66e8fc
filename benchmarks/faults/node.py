"""The `offhook` command with two extra routes, which inject model failures and count resources."""

import asyncio
import gc
import sys
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import psutil
from aiohttp import web

from offhook import node
from offhook.cli import main
from offhook.engine import models
from offhook.engine.backend import Collect, StepType
from offhook.engine.backends import tone
from offhook.gateway.app import create_app
from offhook.gateway.engine_handle import EngineHandle

BAD_WORD = "gremlin"


class FaultyGeneration(tone.ToneGeneration):
    def feed_text(self, text: str, *, last: bool) -> None:
        if BAD_WORD in text:
            raise RuntimeError("The model cannot synthesize this text.")
        super().feed_text(text, last=last)


class FaultyBackend(tone.ToneBackend):
    steps_to_fail = 0.0

    def begin_generation(self, *_: object, **__: object) -> FaultyGeneration:
        return FaultyGeneration()

    def launch_step(self, work: StepType, batch: Sequence[tone.ToneGeneration]) -> Collect:
        if self.steps_to_fail > 0:
            self.steps_to_fail -= 1
            raise RuntimeError("The device failed.")
        return super().launch_step(work, batch)


async def fail_steps(engine: EngineHandle, request: web.Request) -> web.Response:
    engine.loaded.synthesizer.transport.core.backend.steps_to_fail = float(request.query["count"])
    return web.json_response({})


async def count_resources(engine: EngineHandle, _: web.Request) -> web.Response:
    gc.collect()
    scheduler = engine.loaded.synthesizer.transport.core.scheduler
    heap = psutil.heap_info()
    counts = {
        "heap KiB": (heap.heap_used + heap.mmap_used) // 1024,
        "tasks": len(asyncio.all_tasks()),
        "threads": threading.active_count(),
        "sockets and files": psutil.Process().num_fds(),
    }
    counts["engine slots"] = len(scheduler.slots.held) + scheduler.slots.call_count
    counts |= {"engine streams": scheduler.request_count, "objects": sys.getallocatedblocks()}
    return web.json_response(counts)


def create_app_with_probes(*, engine: EngineHandle, **options: Any) -> web.Application:
    app = create_app(engine=engine, **options)
    app.router.add_post("/fail-steps", partial(fail_steps, engine))
    app.router.add_get("/resources", partial(count_resources, engine))
    return app


if __name__ == "__main__":
    node.create_app = create_app_with_probes
    models.load_backend = lambda *_, **__: FaultyBackend()
    main()
