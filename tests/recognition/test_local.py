import asyncio
from threading import Event

import pytest

from offhook.errors import OffhookError, OverloadedError
from offhook.recognition import local
from offhook.recognition.hypothesis import Hypothesis
from offhook.recognition.local import LocalTranscriber


class FakeRecognizer:
    """Decodes the audio as UTF-8 text, and blocks in each batch until `may_finish` is set."""

    max_batch_size = 2

    def __init__(self):
        self.batches = []
        self.aborted_batches = []
        self.is_busy = Event()
        self.may_finish = Event()

    def warm_up(self, requests):
        pass

    def abort_batch(self):
        self.aborted_batches.append(self.batches[-1])

    def recognize(self, requests):
        self.batches.append([request.mulaw for request in requests])
        self.is_busy.set()
        self.may_finish.wait()
        return [Hypothesis(audio.decode(), 0, 0, is_finished=True) for audio in self.batches[-1]]


@pytest.fixture
def recognizer():
    return FakeRecognizer()


@pytest.fixture
async def transcriber(recognizer, monkeypatch):
    """A transcriber that is blocked in its first batch, with a queue size of four."""
    monkeypatch.setattr(local, "MAX_QUEUE_DELAY_S", 0)
    transcriber = LocalTranscriber(recognizer)
    [first] = await submit_requests(transcriber, b"first")
    await asyncio.to_thread(recognizer.is_busy.wait)
    first.cancel()
    yield transcriber
    recognizer.may_finish.set()
    await transcriber.close()


async def submit_requests(transcriber, *requests):
    tasks = [asyncio.create_task(transcriber.transcribe(audio, None)) for audio in requests]
    await asyncio.sleep(0)
    return tasks


async def test_queued_requests_are_batched_in_order(transcriber, recognizer):
    tasks = await submit_requests(transcriber, b"a", b"b", b"c")
    recognizer.may_finish.set()
    assert [result.text for result in await asyncio.gather(*tasks)] == ["a", "b", "c"]
    assert recognizer.batches == [[b"first"], [b"a", b"b"], [b"c"]]


async def test_full_queue_rejects_requests_and_cancellation_frees_a_slot(transcriber, recognizer):
    cancelled, *kept = await submit_requests(transcriber, b"a", b"b", b"c", b"d")
    with pytest.raises(OverloadedError):
        await transcriber.transcribe(b"refused", None)
    cancelled.cancel()
    kept += await submit_requests(transcriber, b"e")
    recognizer.may_finish.set()
    assert [result.text for result in await asyncio.gather(*kept)] == ["b", "c", "d", "e"]
    assert recognizer.batches[1:] == [[b"b", b"c"], [b"d", b"e"]]


async def test_batch_is_aborted_only_when_all_of_its_requests_are_cancelled(recognizer):
    transcriber = LocalTranscriber(recognizer)
    tasks = [asyncio.create_task(transcriber.transcribe(audio, None)) for audio in (b"a", b"b", b"queued")]
    await asyncio.to_thread(recognizer.is_busy.wait)
    abort_counts = []
    for task in reversed(tasks):
        task.cancel()
        await asyncio.wait([task])
        abort_counts.append(len(recognizer.aborted_batches))
    recognizer.may_finish.set()
    await transcriber.close()
    assert abort_counts == [0, 0, 1] and recognizer.aborted_batches == [[b"a", b"b"]]


async def test_failure_names_its_cause_and_the_next_request_succeeds(transcriber, recognizer):
    recognizer.may_finish.set()
    with pytest.raises(OffhookError, match="UnicodeDecodeError"):
        await transcriber.transcribe(b"\xff", None)
    assert (await transcriber.transcribe(b"next", None)).text == "next"


async def test_close_fails_queued_requests(transcriber, recognizer):
    [waiting] = await submit_requests(transcriber, b"a")
    closing = asyncio.create_task(transcriber.close())
    with pytest.raises(OffhookError, match="closed"):
        await waiting
    recognizer.may_finish.set()
    await closing
    assert recognizer.batches == [[b"first"]]
