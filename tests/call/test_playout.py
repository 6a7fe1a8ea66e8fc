"""The estimate of the heard text, against Piper's phoneme alignments."""

import numpy as np
import pytest
from piper_tts import PiperVoice, SynthesisConfig

from offhook.call.events import AudioSynthesized, Say
from offhook.codecs.mulaw import PhoneEncoder
from offhook.engine.backends.piper import backend as piper
from offhook.engine.scheduling.run_queue import REFILL_LEAD_S
from offhook.engine.thread import run_engine_thread
from offhook.synthesis import StreamOptions, Voice
from offhook.text.sentences import split_sentences
from tests.support.call_harness import CallHarness

TEXTS = [
    "Sure. Your parcel left our warehouse this morning, reached London around noon, then went straight out again.",
    "Unfortunately international transfers require additional verification. Shall we go on? It takes two days.",
]


@pytest.fixture(scope="module")
def backend():
    backend = piper.PiperBackend(None)
    return (
        backend,
        backend.warm_up(),
        PiperVoice.load(piper.fetch_voice_file(piper.DEFAULT_VOICE), include_alignments=True),
    )


def get_word_end_times(official, text):
    ends = []
    samples = 0
    for sentence in official.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0), include_alignments=True):
        for alignment in sentence.phoneme_alignments:
            ends += [samples] * (alignment.phoneme in " $")
            samples += alignment.num_samples
        samples += piper.SENTENCE_PAUSE_S * sentence.sample_rate
    return np.array(ends) / sentence.sample_rate


@pytest.mark.parametrize("text", TEXTS)
async def test_heard_text_is_within_two_words_of_alignment(backend, text):
    backend, capacity, official = backend
    word_end_times = get_word_end_times(official, text)
    encoder = PhoneEncoder(backend.sample_rate)
    assert len(word_end_times) == len(text.split()), "Piper merges some words, and these texts have none of them"
    async with run_engine_thread(backend, capacity) as engine:
        speech = engine.open_stream(Voice(temperature=0), StreamOptions(paced=False, trim_silence=False))
        speech.write(split_sentences(text), last=True)
        chunks = [AudioSynthesized(0, encoder.push(audio.pcm), audio.spoken_chars) async for audio in speech]
    call = CallHarness()
    call.send_event(Say(text))
    while call.now < word_end_times[-1]:
        while chunks and len(call.carrier_queue) * 0.02 < REFILL_LEAD_S:  # The same lead as on a live call.
            call.send_event(chunks.pop(0))
        call.advance_time(0.1)
        heard = call.state_machine._state.queue.current.get_heard_text(call.now)
        assert abs(len(heard.split()) - np.searchsorted(word_end_times, call.now)) <= 2, (call.now, heard)
