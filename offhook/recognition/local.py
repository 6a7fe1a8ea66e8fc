"""Queues the requests of all calls for one recognizer, which runs on its own thread."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from itertools import islice
from time import perf_counter

from offhook.errors import OffhookError, OverloadedError
from offhook.recognition.capacity import WARM_UP_AUDIO, estimate_call_capacity
from offhook.recognition.recognizer import RecognitionRequest, Recognizer
from offhook.recognition.transcript import Transcript

MAX_QUEUE_DELAY_S = 5
MIN_QUEUE_SIZE = 4


class LocalTranscriber:
    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._executor = ThreadPoolExecutor(1, "transcriber")
        self._queue: dict[asyncio.Future[Transcript], RecognitionRequest] = {}
        self._batch: list[asyncio.Future[Transcript]] = []
        self._worker: asyncio.Task[None] | None = None
        requests_per_s = self._executor.submit(self._measure_throughput).result()
        self.capacity = estimate_call_capacity(requests_per_s)
        self.queue_size = max(MIN_QUEUE_SIZE, int(requests_per_s * MAX_QUEUE_DELAY_S))

    async def transcribe(self, mulaw: bytes, language: str | None, hints: Sequence[str] = ()) -> Transcript:
        if not mulaw:
            return Transcript("", language)
        if len(self._queue) >= self.queue_size:
            raise OverloadedError(f"Transcription cannot keep up: {len(self._queue)} requests are queued.")
        future: asyncio.Future[Transcript] = asyncio.get_running_loop().create_future()
        self._queue[future] = RecognitionRequest(mulaw, language, tuple(hints))
        if self._worker is None or self._worker.done():
            # The worker serves every call, so it must not inherit this one's logging context.
            self._worker = asyncio.create_task(self._process_queue(), context=Context())
        try:
            return await future
        finally:
            self._queue.pop(future, None)
            if future in self._batch and all(other.cancelled() for other in self._batch):
                self._recognizer.abort_batch()  # The request that supersedes it is waiting.

    async def close(self) -> None:
        _fail_futures(list(self._queue), "the transcriber was closed")
        if self._worker:
            await asyncio.wait([self._worker])
        self._executor.shutdown()

    def _measure_throughput(self) -> float:
        """Warm the recognizer up, and return its requests per second in the faster of two runs."""
        batch = [RecognitionRequest(WARM_UP_AUDIO, "en")] * self._recognizer.max_batch_size
        durations_s = []
        for _ in range(2):
            started_at = perf_counter()
            self._recognizer.warm_up(batch)
            durations_s.append(perf_counter() - started_at)
        return len(batch) / min(durations_s)

    async def _process_queue(self) -> None:
        loop = asyncio.get_running_loop()
        batch_size = self._recognizer.max_batch_size
        while futures := list(islice((future for future in self._queue if not future.done()), batch_size)):
            self._batch = futures
            requests = [self._queue.pop(future) for future in futures]
            try:
                hypotheses = await loop.run_in_executor(self._executor, self._recognizer.recognize, requests)
            except Exception as error:
                _fail_futures(futures, repr(error))
                continue
            for future, hypothesis in zip(futures, hypotheses, strict=True):
                if not future.done():
                    future.set_result(Transcript(hypothesis.spoken_text, hypothesis.language))


def _fail_futures(futures: list[asyncio.Future[Transcript]], cause: str) -> None:
    for future in futures:
        if not future.done():
            future.set_exception(OffhookError(f"Transcription failed: {cause}"))
