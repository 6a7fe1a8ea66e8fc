"""Background jobs that run for the lifetime of the node."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import structlog

log = structlog.get_logger()

RESTART_DELAY_S = 1


@asynccontextmanager
async def run_in_background(*jobs: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    tasks = {asyncio.create_task(_supervise_job(job)) for job in jobs}
    try:
        yield
    finally:
        while tasks:  # Cancel repeatedly: a timeout inside the Redis client can swallow a cancellation.
            for task in tasks:
                task.cancel()
            _, tasks = await asyncio.wait(tasks, timeout=0.1)


async def wait_for_event(event: asyncio.Event, timeout_s: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await event.wait()
    return event.is_set()


async def _supervise_job(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except Exception:
            log.exception("a background job failed; restarting it")
        await asyncio.sleep(RESTART_DELAY_S)
