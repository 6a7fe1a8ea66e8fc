"""Measures the CPU time that recording adds to a call, and the time to download a recording.

python -m benchmarks.recordings [--calls 100] [--seconds 20] [--url s3://BUCKET/PREFIX]

The calls are only 20 ms frames on one timer, so that the difference between two runs is the recording's cost alone.
"""

import argparse
import asyncio
import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import monotonic, process_time, thread_time

import aiohttp
import numpy as np
from prometheus_client import Counter

from offhook.call.actions import SendAudio
from offhook.cli.loop import run_event_loop
from offhook.codecs import mulaw
from offhook.credentials import Secrets
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.recordings.audio import CHANNEL_COUNT, convert_to_samples
from offhook.gateway.recordings.chunk_buffer import CHUNK_SAMPLES
from offhook.gateway.recordings.storage import get_chunk_path, get_prefix
from offhook.gateway.recordings.writer import RecordingWriter
from offhook.gateway.store.incidents import IncidentLog
from offhook.node import Node, run_node
from offhook.settings import Settings

API_KEY = "recordings-benchmark"
FRAME_S = mulaw.FRAME_BYTES / mulaw.SAMPLE_RATE
AGENT_CHUNK_FRAMES = 10
NOISE = mulaw.encode(np.random.default_rng(0).normal(0, 0.1, CHANNEL_COUNT * CHUNK_SAMPLES).astype(np.float32))


def create_record(call_id: str) -> CallRecord:
    return CallRecord(id=call_id, direction="inbound", from_="+12025550142", to="+12025550100")


async def measure_cpu_s(writer: RecordingWriter, call_count: int, duration_s: float) -> np.ndarray:
    """Return the CPU time of the process and of the event loop for `call_count` calls in which both sides speak."""
    frame, reply = NOISE[: mulaw.FRAME_BYTES], SendAudio(NOISE[: AGENT_CHUNK_FRAMES * mulaw.FRAME_BYTES])
    cpu_started_at = np.array([process_time(), thread_time()])
    started_at = monotonic()
    async with writer.run():
        with ExitStack() as stack:
            records = (create_record(f"CA{index}") for index in range(call_count))
            recorders = [stack.enter_context(writer.record_session(record, started_at)) for record in records]
            for index in range(round(duration_s / FRAME_S)):
                await asyncio.sleep(started_at + (index + 1) * FRAME_S - monotonic())
                for recorder in recorders:
                    recorder.add_caller_audio(frame)
                    if index % AGENT_CHUNK_FRAMES == 0:
                        recorder.observe_action(reply)
    return np.array([process_time(), thread_time()]) - cpu_started_at


async def print_download_times(node: Node, writer: RecordingWriter, minutes: int) -> None:
    record = create_record(f"CAlong{minutes}")
    await node.store.update_call(record.id, lambda _: CallState(record, SessionConfig(record.id)))
    for start in range(0, convert_to_samples(60 * minutes), CHUNK_SAMPLES):
        await writer.store.write_chunk(get_chunk_path(get_prefix(record), 0, start), bytearray(NOISE))
    async with aiohttp.ClientSession(node.url, headers={"Authorization": f"Bearer {API_KEY}"}) as http:
        for label, headers in (("whole", {}), ("last second", {"Range": "bytes=-32000"})):
            started_at = monotonic()
            async with http.get(f"/v1/calls/{record.id}/recording", headers=headers, raise_for_status=True) as response:
                async for _ in response.content.iter_any():
                    pass
            print(f"{minutes} min recording, {label}: {1000 * (monotonic() - started_at):.0f} ms")


async def run_benchmark(arguments: argparse.Namespace, directory: Path) -> None:
    url = arguments.url or str(directory / "recordings")
    settings = Settings(model="tone", stt="off", port=0, data_dir=directory, recordings=url)
    async with run_node(settings, Secrets(API_KEY)) as node:
        incidents = IncidentLog(node.redis, node.heartbeat, "benchmark", Counter("incidents", "", ["kind"]))
        writer = RecordingWriter(url, node.redis, incidents, retention_s=86_400)
        idle_s, loaded_s = [await measure_cpu_s(writer, count, arguments.seconds) for count in (0, arguments.calls)]
        total_ms, loop_ms = 1000 * (loaded_s - idle_s) / arguments.calls / arguments.seconds
        print(f"CPU per second of a call: {total_ms:.2f} ms, of which {loop_ms:.2f} ms on the event loop")
        for minutes in (3, 60):
            await print_download_times(node, writer, minutes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--url", help="The store. By default, a temporary directory.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_event_loop(run_benchmark(parser.parse_args(), Path(temporary_directory)), "WARNING")
