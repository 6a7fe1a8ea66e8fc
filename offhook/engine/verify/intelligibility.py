"""Checks that the engine's speech is intelligible after telephone encoding."""

import asyncio
from collections.abc import Sequence
from typing import Any

import numpy as np

from offhook.codecs import NO_SAMPLES, mulaw
from offhook.engine.backend import Backend, Capacity
from offhook.engine.thread import run_engine_thread
from offhook.errors import OffhookError
from offhook.recognition.reference import count_word_errors, normalize_words
from offhook.synthesis import StreamOptions, TextSegment, Voice

MAX_WORD_ERROR_RATE = 0.06  # The transcriber makes some errors of its own.
MAX_SENTENCE_ERROR_RATE = 0.5

SENTENCES = (
    "Thank you for calling, how can I help you today?",
    "Your order left our warehouse this morning.",
    "Please hold while I look at your account.",
    "The doctor can see you on Tuesday afternoon.",
    "Would you like me to send that by email?",
    "Our office is closed for the holiday weekend.",
    "The payment should appear within a few days.",
    "Could you spell your last name for me?",
    "Someone from the support team will call you back.",
    "There is a table by the window if you prefer.",
    "Your flight has been moved to a later time.",
    "Have you tried turning the machine off and on again?",
    "The driver is waiting outside the main entrance.",
    "We have received your message and will reply soon.",
    "Is there anything else that you need from us?",
    "Your new card is already in the mail.",
    "Several customers have reported the same problem.",
    "Let me transfer you to someone who can help.",
    "The weather may delay the options until tomorrow.",
    "Have a wonderful evening, and thank you for your time.",
)


async def synthesize_texts(
    backend: Backend[Any], capacity: Capacity, texts: Sequence[str], options: StreamOptions
) -> list[bytes]:
    """Return each of `texts` as mu-law, synthesized concurrently up to `capacity`. Raise on NaN or a runaway."""
    semaphore = asyncio.Semaphore(capacity.stream_count)

    async def synthesize_text(seed: int, text: str) -> bytes:
        async with semaphore:
            stream = engine.open_stream(Voice(seed=seed), options)
            stream.write([TextSegment(text)], last=True)
            pcm = np.concatenate([NO_SAMPLES, *[audio.pcm async for audio in stream]])
        return mulaw.PhoneEncoder.encode_whole(pcm, engine.sample_rate)

    async with run_engine_thread(backend, capacity) as engine:
        recordings = await asyncio.gather(*(synthesize_text(seed, text) for seed, text in enumerate(texts)))
    if engine.counters.runaways:
        raise OffhookError(f"{engine.counters.runaways} of {len(texts)} generations never stopped.")
    return recordings


def check_word_error_rate(texts: Sequence[str], transcripts: Sequence[str]) -> float:
    """Return the word error rate, or raise if it is too high overall or in any one sentence."""
    error_counts = [count_word_errors(text, transcript) for text, transcript in zip(texts, transcripts, strict=True)]
    word_counts = [len(normalize_words(text)) for text in texts]
    worst = max(range(len(texts)), key=lambda index: error_counts[index] / word_counts[index])
    rate = sum(error_counts) / sum(word_counts)
    if rate > MAX_WORD_ERROR_RATE or error_counts[worst] > MAX_SENTENCE_ERROR_RATE * word_counts[worst]:
        raise OffhookError(
            f"{rate:.1%} of words were wrong. {texts[worst]!r} was transcribed as {transcripts[worst]!r}."
        )
    return rate
