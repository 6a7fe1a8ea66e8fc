"""The recorded turns and digits of a directory, and synthesized numbers with pauses in them."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.caller_voice import synthesize_caller_speech
from offhook.codecs import mulaw
from offhook.codecs.files import read_audio
from offhook.recognition.reference import compute_edit_distance, normalize_words
from offhook.synthesis import Pcm, Voice

NUMBERS = (
    ("Nine", "thirty."),
    ("At eleven", "fifteen."),
    ("Twenty", "five."),
    ("March", "twelfth."),
    ("It is seven zero,", "zero two three."),
    ("Four one five,", "five five five,", "zero one four two."),
)
NUMBER_PAUSE_S = 0.4
PADDING_S = 0.5


class Turn(NamedTuple):
    name: str
    audio: bytes
    transcript: str
    speech_end_s: float
    preceding: str = ""
    """What the other side said before it."""


def read_turns(manifest_path: Path, limit: int | None) -> list[Turn]:
    """Return at most `limit` evenly spaced entries of a JSON Lines manifest, or none if it does not exist."""
    lines = manifest_path.read_text().splitlines() if manifest_path.exists() else []
    entries = [json.loads(line) for line in lines if line.strip()]
    count = min(limit or len(entries), len(entries))
    turns = []
    for entry in (entries[index * len(entries) // count] for index in range(count)):
        pcm = read_audio(manifest_path.parent / entry["file"], mulaw.SAMPLE_RATE)
        speech_end_s = entry["last_speech_ms"] / 1000 if "last_speech_ms" in entry else _find_speech_end_s(pcm)
        transcript, preceding = (re.sub(r"<\w+>", "", entry.get(key) or "") for key in ("transcript", "preceding"))
        turns.append(Turn(entry["file"], mulaw.encode(pcm), transcript, speech_end_s, preceding.strip()))
    return turns


async def synthesize_numbers() -> list[Turn]:
    pause, padding = (np.zeros(round(s * mulaw.SAMPLE_RATE), np.float32) for s in (NUMBER_PAUSE_S, PADDING_S))
    texts = [group for groups in NUMBERS for group in groups]
    recordings = iter(await synthesize_caller_speech(texts, Voice(temperature=0)))
    turns = []
    for groups in NUMBERS:
        parts = [part for _ in groups for part in (pause, next(recordings))]
        pcm = np.concatenate([padding, *parts[1:]])
        text = " ".join(groups)
        turns.append(Turn(text, mulaw.encode(pcm), text, _find_speech_end_s(pcm)))
    return turns


def _find_speech_end_s(pcm: Pcm) -> float:
    """Return the time of the last sample within 20 dB of the peak."""
    return int(np.flatnonzero(np.abs(pcm) >= np.abs(pcm).max() / 10)[-1]) / mulaw.SAMPLE_RATE


def split_scored_words(text: str) -> list[str]:
    """Apply Whisper's English normalizer, and count each digit as a word."""
    text = re.sub(r"(?<![\d:.])0\d+", lambda match: " ".join(match[0]), text)  # The normalizer drops a leading zero.
    words = re.findall(r"\d|[^\W\d]+", " ".join(normalize_words(text)))
    return ["1" if word == "one" else word for word in words]  # The normalizer leaves only this digit as a word.


def count_errors(turn: Turn, text: str) -> int:
    return compute_edit_distance(split_scored_words(turn.transcript), split_scored_words(text))
