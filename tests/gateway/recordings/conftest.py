import os

import pytest
from aiohttp.test_utils import TestServer as Loopback

from tests.gateway.recordings.s3_server import ACCESS_KEY_ID, S3Server


@pytest.fixture(autouse=True)
def isolate_recordings(monkeypatch):
    monkeypatch.setattr("offhook.gateway.recordings.writer.WRITE_INTERVAL_S", 0.05)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def s3(stack, monkeypatch):
    """The credentials and the endpoint are explicit, so the client contacts no other address."""
    s3 = S3Server()
    server = await stack.enter_async_context(Loopback(s3.app))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret-key")
    return s3
