import asyncio
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import pytest
from hypothesis import settings
from redis.asyncio import Redis

import offhook.kernels  # noqa: F401  Chooses Triton's interpreter before anything else imports Triton.
from benchmarks.caller_voice import synthesize_caller_speech
from offhook.codecs import mulaw
from offhook.credentials import Secrets
from offhook.engine.backends.piper.vits import Vits
from offhook.gateway.store.embedded_redis import run_embedded_redis
from offhook.node import run_node
from offhook.recognition.reference import ReferenceTranscriber
from offhook.settings import Settings
from offhook.synthesis import Voice
from tests.support.gateway import ACCOUNT_SID, API_KEY, AUTH_TOKEN, VIEWER_KEY, GatewayHarness

pytest_plugins = ["tests.support.fake_app", "tests.support.fake_twilio"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

LOW_PRIORITY_GROUPS = ("parity", "arithmetic")
LOW_PRIORITY_TIMEOUT_S = 1200  # These tests get little CPU time until the other groups finish.
HEAVY_AND_LIVE = (
    "tests/gateway/console",
    "tests/gateway/test_cluster.py",
    "tests/cli/test_commands.py::test_load_tests",
)
CARRIERS_AND_AGENTS = ("tests/gateway/carriers", "tests/gateway/agents", "tests/examples")
LIVE = (
    "tests/gateway",
    "tests/loadtest",
    "tests/faults",
    "tests/workers",
    "tests/compatibility",
    "tests/cli/test_commands.py::test_serve",
)


def get_worker_group(item):
    """Each group gets a process. The real-time groups mostly wait, and the CPU-bound ones run at a lower priority."""
    if "tiny_models" in item.fixturenames:
        return "parity"
    if {"listener", "callers_line"} & {*item.fixturenames} or item.nodeid.startswith(HEAVY_AND_LIVE):
        return "heavy"
    if item.nodeid.startswith(CARRIERS_AND_AGENTS):
        return "carriers"
    return "light" if "start_gateway" in item.fixturenames or item.nodeid.startswith(LIVE) else "arithmetic"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imported modules and test items live until exit, so the garbage collector need not traverse them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group := get_worker_group(item)))
        if group in LOW_PRIORITY_GROUPS:
            item.add_marker(pytest.mark.timeout(LOW_PRIORITY_TIMEOUT_S))


def pytest_runtest_setup(item):
    if os.environ.get("PYTEST_XDIST_WORKER") and get_worker_group(item) in LOW_PRIORITY_GROUPS:
        os.nice(max(0, 10 - os.nice(0)))


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OFFHOOK_", "TWILIO_", "TELNYX_", "PLIVO_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def greedy_piper(monkeypatch):
    """Piper's noise takes no seed, and Whisper mishears some of its draws. Greedy speech is the same each run."""
    encode = Vits.encode
    monkeypatch.setattr(Vits, "encode", lambda vits, ids, greedy: encode(vits, ids, greedy=True))


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Holds the checkpoints 1b7 and 0b6, each with the official package's codes and waveforms."""
    packages = Path(sys.prefix, "official")
    out = tmp_path_factory.mktemp("tiny")
    assert packages.is_dir(), "`make test` installs the official package"
    script = Path(__file__).parent / "engine/backends/qwen3/official.py"
    subprocess.run([sys.executable, "-P", script, out], env=os.environ | {"PYTHONPATH": str(packages)}, check=True)
    return out


@pytest.fixture(scope="session")
def listener():
    return ReferenceTranscriber()


@pytest.fixture(scope="session")
def callers_line():
    """A sentence of mu-law in a second Piper voice. It is greedy, so it is the same on every run."""
    speaking = synthesize_caller_speech(["Wait a moment I have a question."], Voice(temperature=0))
    with ThreadPoolExecutor() as pool:  # Leaves this thread's event loop alone.
        [pcm] = pool.submit(asyncio.run, speaking).result()
    return mulaw.encode(pcm)


@pytest.fixture
async def stack():
    """Whatever is entered on it is left in reverse order, whichever fixture a test names first."""
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def redis_url(stack, tmp_path):
    return await stack.enter_async_context(run_embedded_redis(tmp_path / "shared"))


@pytest.fixture
async def redis(stack, redis_url):
    return await stack.enter_async_context(Redis.from_url(redis_url))


@pytest.fixture
def start_gateway(stack, tmp_path):
    """Starts a whole node on loopback, with a real Redis."""

    async def start_gateway(carrier_variables=(), **settings):
        settings = Settings(**{"model": "tone", "stt": "off", "port": 0, "data_dir": tmp_path} | settings)
        secrets = Secrets(
            API_KEY,
            (AUTH_TOKEN,),
            account_sid=ACCOUNT_SID if settings.twilio_api_url else "",
            auth_token=AUTH_TOKEN,
            viewer_key=VIEWER_KEY,
        )
        secrets.carrier_variables.update(carrier_variables)
        node = await stack.enter_async_context(run_node(settings, secrets))
        return GatewayHarness(node, await stack.enter_async_context(aiohttp.ClientSession()))

    return start_gateway


@pytest.fixture
async def gateway(start_gateway):
    return await start_gateway()
