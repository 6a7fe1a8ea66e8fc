"""Measures recognition on telephone audio: accuracy, latency, non-speech sounds and echo.

    OPENBLAS_NUM_THREADS=1 python -m benchmarks.hearing [--stt MODEL] [--recordings DIR]

Among the recordings, a file named noise_* should give no text. Any other is English speech, and is scored for word
errors if a .txt of the same name holds its transcript.
"""

import argparse
import asyncio
from collections import defaultdict
from pathlib import Path
from time import perf_counter, process_time
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table

from benchmarks.caller_voice import CALLER_VOICE, synthesize_phone_audio
from offhook.codecs.files import EXTENSIONS, read_audio
from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE, encode
from offhook.engine.backend import ONE_STREAM
from offhook.engine.models import load_backend
from offhook.engine.thread import run_engine_thread
from offhook.loadtest.calls.utterances import SCRIPT
from offhook.loadtest.speech.mix import CALL_CENTRE
from offhook.recognition.hypothesis import DIGITS
from offhook.recognition.reference import count_word_errors, normalize_words
from offhook.recognition.transcriber import Transcriber, load_transcriber
from offhook.recognition.vad import VoiceDetector
from offhook.synthesis import Pcm, Voice
from tests.support.phone_line import extract_speech, generate_non_speech, mix_line, run_detector, simulate_echo

AGENT_VOICE = "en_US-ljspeech-medium"
SINGLE_WORDS = [f"{word}." for word in ("Yes", "No", *DIGITS, "Stop", "Wait", "Bye", "Agent", "Monday", "Sorry")]
MAX_SECONDS = 25
ECHO_TRIAL_COUNT = 24
ECHO_CONDITIONS = {
    "No echo": (-200, -60),
    "-6 dB": (-6, -60),
    "-18 dB": (-18, -60),
    "-18 dB, noisy": (-18, -45),
    "-30 dB": (-30, -60),
}
"""Each condition's echo gain in dB, and its noise level in dBFS."""
CALL_COUNT = 100


class Clip(NamedTuple):
    pcm: Pcm
    text: str | None = None


async def synthesize_clips(voice: str, texts: list[str]) -> list[Clip]:
    async with run_engine_thread(load_backend("piper", voice), ONE_STREAM) as engine:
        return [Clip(await synthesize_phone_audio(engine, text, Voice(temperature=0)), text) for text in texts]


def read_clips(directory: Path) -> dict[str, list[Clip]]:
    groups = defaultdict(list)
    for path in sorted(path for path in directory.iterdir() if path.suffix in EXTENSIONS):
        transcript = path.with_suffix(".txt")
        text = transcript.read_text() if transcript.exists() else None
        group = "Recorded noises" if path.name.startswith("noise_") else "Recorded speech"
        groups[group].append(Clip(read_audio(path, SAMPLE_RATE, MAX_SECONDS), text))
    return groups


async def measure_clips(detector: VoiceDetector, transcriber: Transcriber, clips: list[Clip]) -> list[str]:
    times_ms = []
    text_count = 0
    error_count = 0
    word_count = 0
    for index, clip in enumerate(clips):
        text = ""
        if recording := await extract_speech(detector, clip.pcm, at_s=0.5 + index % 4 * 0.008):
            started_at = perf_counter()
            text = (await transcriber.transcribe(recording, "en")).text
            times_ms.append(1000 * (perf_counter() - started_at))
        text_count += bool(text)
        if clip.text:
            error_count += count_word_errors(clip.text, text)
            word_count += len(normalize_words(clip.text))
    counts = (len(clips), len(times_ms), text_count)
    return [*map(str, counts), f"{error_count} of {word_count}" if word_count else "", format_percentiles(times_ms)]


async def measure_echo(
    detector: VoiceDetector,
    transcriber: Transcriber,
    agent_clips: list[Clip],
    caller_clips: list[Clip],
    level: int,
    noise: int,
) -> list[str]:
    """Each trial is a call's first reply, once alone and once with the caller speaking over it."""
    random = np.random.default_rng(0)
    false_start_count = 0
    delays_ms = []
    error_count = 0
    word_count = 0
    for trial in range(ECHO_TRIAL_COUNT):
        reply = agent_clips[trial % len(agent_clips)].pcm
        caller = caller_clips[trial % len(caller_clips)]
        delay_s = random.uniform(0.02, 0.7)
        echo = (delay_s, simulate_echo(reply, level))
        speech = (delay_s + random.uniform(0.3, 1.5), caller.pcm)
        line = {"seconds": 6, "noise_dbfs": noise, "seed": trial}
        played = [(0, reply)]
        false_start_count += bool((await run_detector(detector, mix_line(echo, **line), played))[1])
        _, [baseline, *_] = await run_detector(detector, mix_line(speech, **line))
        stream, events = await run_detector(detector, mix_line(echo, speech, **line), played)
        if events:
            delays_ms.append(1000 * (events[0].offset - baseline.offset) / SAMPLE_RATE)
            text = (await transcriber.transcribe(stream.read_recording(events[0].offset, events[-1].offset), "en")).text
            error_count += count_word_errors(caller.text, text)
            word_count += len(normalize_words(caller.text))
    return [
        str(false_start_count),
        str(ECHO_TRIAL_COUNT - len(delays_ms)),
        format_percentiles(delays_ms),
        f"{error_count} of {word_count}",
    ]


async def measure_detection_cpu_ms(detector: VoiceDetector, reply: Pcm, caller: Pcm, level: int) -> float:
    """Return the CPU time per call-second, on calls in which each side speaks once."""
    seconds = 10
    near_end = mix_line((0.18, simulate_echo(reply, level)), (len(reply) / SAMPLE_RATE + 0.5, caller), seconds=seconds)
    streams = [detector.open(lambda _: None) for _ in range(CALL_COUNT)]
    for stream in streams:
        stream.add_far_end_audio(encode(reply))
    started_at = process_time()
    for offset in range(0, len(near_end), FRAME_BYTES):
        for stream in streams:
            detector.push_audio(stream, near_end[offset : offset + FRAME_BYTES])
        while any(stream.has_window for stream in streams):
            await asyncio.sleep(0.01)
    for stream in streams:
        detector.close(stream)
    return 1000 * (process_time() - started_at) / CALL_COUNT / seconds


def format_percentiles(values: list[float]) -> str:
    return "{:.0f} / {:.0f}".format(*np.percentile(values, [50, 95])) if values else ""


async def main(stt: str | None, recordings: Path | None) -> None:
    started_at = perf_counter()
    transcriber = await asyncio.to_thread(load_transcriber, stt)
    detector = VoiceDetector()
    console = Console()
    console.print(f"Loaded in {perf_counter() - started_at:.1f} s, with a capacity of {transcriber.capacity} calls.")
    replies = sorted(CALL_CENTRE, key=len)[-12:]
    agent_clips = await synthesize_clips(AGENT_VOICE, replies)
    caller_clips = await synthesize_clips(CALLER_VOICE, list(SCRIPT))
    groups = {
        "Piper, lone words": await synthesize_clips(CALLER_VOICE, SINGLE_WORDS)
        + await synthesize_clips(AGENT_VOICE, SINGLE_WORDS),
        "Piper, short sentences": caller_clips + await synthesize_clips(AGENT_VOICE, list(SCRIPT)),
        "Piper, long sentences": agent_clips,
        "Synthetic noises": [Clip(pcm) for pcm in generate_non_speech().values()],
    } | (read_clips(recordings) if recordings else {})

    table = Table("Audio", "Clips", "Voice", "Text", "Word errors", "ms, p50 / p95")
    for name, clips in groups.items():
        table.add_row(name, *await measure_clips(detector, transcriber, clips))
    console.print(table)

    table = Table(f"Echo, {ECHO_TRIAL_COUNT} trials", "False starts", "Missed", "Later by ms, p50 / p95", "Word errors")
    for name, line in ECHO_CONDITIONS.items():
        table.add_row(name, *await measure_echo(detector, transcriber, agent_clips, caller_clips, *line))
    console.print(table)
    await transcriber.close()

    for name in ("No echo", "-18 dB"):
        cost_ms = await measure_detection_cpu_ms(
            detector, agent_clips[0].pcm, caller_clips[0].pcm, ECHO_CONDITIONS[name][0]
        )
        console.print(f"{name}: detection takes {cost_ms:.2f} ms of CPU a call-second, at {CALL_COUNT} calls.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stt", help="a hub id, a directory or a server's URL")
    parser.add_argument("--recordings", type=Path, metavar="DIR")
    asyncio.run(main(**vars(parser.parse_args())))
