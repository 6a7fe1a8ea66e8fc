"""The writer, when its backlog is discarded during a slow write."""

import asyncio
from types import SimpleNamespace

import pytest

from offhook.call.actions import CallerTurn, SaveTurn
from offhook.gateway.recordings.storage import RecordingStoreError
from offhook.gateway.recordings.writer import RecordingWriter
from tests.gateway.recordings.test_recorder import SOUND, RecorderHarness, build_channel


@pytest.fixture
def incidents():
    return []


@pytest.fixture
def writer(tmp_path, incidents, monkeypatch):
    monkeypatch.setattr("offhook.gateway.recordings.writer.MAX_BACKLOG_BYTES", 0)
    log = SimpleNamespace(report_incident=lambda kind, cause: incidents.append(cause))
    return RecordingWriter(str(tmp_path), None, log, retention_s=60)


async def start_write(writer, recorder):
    """Discard the backlog while the first chunk is being written, and return the task that writes."""
    task = writer._tasks[recorder] = asyncio.create_task(writer._write_chunks("call", recorder))
    await asyncio.sleep(0)
    writer._limit_backlog()
    return task


async def test_discarded_chunk_is_not_stored_without_its_muting(writer):
    harness = RecorderHarness()
    harness.send_caller_audio(build_channel((SOUND, 15)))
    harness.send_caller_audio(build_channel((key_audio := b"k", 0.1)))
    harness.recorder.observe_action(SaveTurn(0, CallerTurn(at_ms=15_000, keypress=True)))
    harness.send_caller_audio(build_channel((SOUND, 10)))
    await (await start_write(writer, harness.recorder))
    chunks = await writer.store.list_chunks("call")
    stored_audio = b"".join([await writer.store.read_chunk(chunk.path) for chunk in chunks])
    assert (stored_audio.count(SOUND) > 0, stored_audio.count(key_audio)) == (True, 0)


async def test_failed_write_of_discarded_chunk_is_reported_as_lost(writer, incidents, tmp_path):
    (tmp_path / "call").touch()  # The call's directory cannot be created.
    harness = RecorderHarness()
    harness.send_caller_audio(build_channel((SOUND, 12)))
    with pytest.raises(RecordingStoreError):
        await (await start_write(writer, harness.recorder))
    assert incidents == ["The backlog exceeded 0 MiB, and 10 s of audio was discarded."]
