"""`offhook serve`."""

import asyncio
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from urllib.parse import quote

from offhook.credentials import Secrets, load_secrets
from offhook.engine.client import EngineClient
from offhook.errors import OffhookError
from offhook.gateway.tasks import wait_for_event
from offhook.node import Node, run_node
from offhook.node_resources import run_in_daemon_thread
from offhook.settings import Settings
from offhook.workers.sizing import choose_worker_count
from offhook.workers.supervisor import Supervisor, run_workers

# Time for its calls to move, for monitors to see /health fail, and for a stuck step to return.
DEAD_ENGINE_TIMEOUT_S = 60


async def run_gateway(settings: Settings) -> None:
    secrets = load_secrets(settings)
    task = asyncio.current_task()
    loop = asyncio.get_running_loop()
    assert task
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(stop_signal, task.cancel)
    with suppress(asyncio.CancelledError):
        worker_count = settings.workers or await run_in_daemon_thread(partial(choose_worker_count, settings.model))
        settings = replace(settings, workers=worker_count)
        async with (run_node if worker_count == 1 else run_workers)(settings, secrets) as node:
            terminated = asyncio.Event()
            loop.add_signal_handler(signal.SIGTERM, terminated.set)
            print(_format_banner(node, settings.public_url, secrets), flush=True)
            await _watch_engine(node.engine, until=terminated)
            loop.add_signal_handler(signal.SIGTERM, task.cancel)
            await node.drain_calls(settings.drain_seconds)


async def _watch_engine(engine: EngineClient, *, until: asyncio.Event) -> None:
    """Raise if the engine stays unhealthy: Docker and systemd restart a process only when it exits."""
    healthy_at = monotonic()
    while not await wait_for_event(until, 1):
        if engine.is_running:
            healthy_at = monotonic()
        elif monotonic() > healthy_at + DEAD_ENGINE_TIMEOUT_S:
            raise OffhookError(
                f"The engine has been stopped or stuck for {DEAD_ENGINE_TIMEOUT_S} s. Start the gateway again."
            )


def _format_banner(node: Node | Supervisor, public_url: str | None, secrets: Secrets) -> str:
    url = node.url
    if sys.stdout.isatty():
        key = secrets.api_key
        console = f"{url}/#key={quote(secrets.api_key)}"
    else:  # The output may be a log file, so omit the key.
        key = f"$(cat '{secrets.api_key_file}')" if secrets.api_key_file else "$OFFHOOK_API_KEY"
        console = f"{url}/ (sign in with the key in {secrets.api_key_file or 'OFFHOOK_API_KEY'})"
    if secrets.twilio and public_url:
        phone = f"point your number's voice webhook at {public_url.rstrip('/')}/twilio/voice"
    else:
        phone = "set TWILIO_AUTH_TOKEN and --public-url, and start again"
    command = "python -m offhook" if sys.argv[0].endswith(".py") else sys.argv[0]
    return (
        f"\nOffhook is ready at {url}\n\n"
        f"  Talk to it:      {console}\n"
        f"  Hear a call:     {command} demo\n"
        f'  List the calls:  curl -H "Authorization: Bearer {key}" {url}/v1/calls\n'
        f"  Take real ones:  {phone}\n\n"
        f"It takes up to {node.max_calls} at once, which --max-calls changes.\n"
    )
