import numpy as np
import pytest

from offhook.call.events import SpeechStarted
from offhook.codecs import mulaw
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.reference import normalize_words
from tests.support.phone_line import CLEAR, apply_gain, mix_line, run_detector, simulate_echo
from tests.support.signals import compute_dbfs, generate_sine

HUM = generate_sine(400, SAMPLE_RATE, seconds=4, level=0.3)


def get_start_times(events):
    return [event.offset / SAMPLE_RATE for event in events if isinstance(event, SpeechStarted)]


@pytest.mark.parametrize(
    ("delay_s", "level", "noise_dbfs"),
    [(0.18, -18, -120), (0.18, -18, -50), (0.02, -6, -60), (0.3371, -28, -60), (0.6, -12, -60), (0.72, -18, -60)],
)
async def test_echo_of_the_first_greeting_is_not_speech(detector, speech, delay_s, level, noise_dbfs):
    near_end = mix_line((delay_s, simulate_echo(speech["greeting"], level)), seconds=5, noise_dbfs=noise_dbfs)
    assert get_start_times((await run_detector(detector, near_end))[1]), (
        "Without cancellation, the VAD detects the echo"
    )
    assert (await run_detector(detector, near_end, [(0, speech["greeting"])]))[1] == []


async def test_queued_far_end_audio_is_aligned_to_its_playback(detector, speech):
    chunks = np.array_split(speech["greeting"], 8)
    near_end = mix_line((0.68, simulate_echo(speech["greeting"], -18)), seconds=6)
    assert (await run_detector(detector, near_end, [(0.5 + 0.2 * n, chunk) for n, chunk in enumerate(chunks)]))[1] == []


@pytest.mark.parametrize("gap_s", [0.04, 0.6])
async def test_echo_is_cancelled_after_a_clear_and_a_delay_shift(detector, speech, gap_s):
    first = speech["greeting"]
    second = speech["request"]
    near_end = mix_line(
        (0.18, simulate_echo(first[:SAMPLE_RATE], -18)), (1.22 + gap_s, simulate_echo(second, -18)), seconds=4.5
    )
    assert (await run_detector(detector, near_end, [(0, first), (1, CLEAR), (1 + gap_s, second)]))[1] == []


@pytest.mark.parametrize("level", [-18, -8])
async def test_double_talk_is_detected_and_only_the_near_end_is_transcribed(detector, speech, whisper, level):
    near_end = mix_line((0.18, simulate_echo(speech["greeting"], level)), (1.3, speech["request"]), seconds=5.5)
    stream, events = await run_detector(detector, near_end, [(0, speech["greeting"])])
    assert 1.25 < get_start_times(events)[0] < 1.5
    assert events[-1].offset < 1.5 * SAMPLE_RATE + len(speech["request"])
    [hypothesis] = whisper.recognize([RecognitionRequest(stream.read_recording(0, None), "en")])
    assert normalize_words(hypothesis.spoken_text) == normalize_words("I would like to change my booking.")


async def test_echo_is_subtracted_from_the_recording(detector, speech):
    near_end = mix_line((0.18, simulate_echo(speech["greeting"], -18)), seconds=4, noise_dbfs=-80)
    stream, _ = await run_detector(detector, near_end, [(0, speech["greeting"])])
    assert compute_dbfs(mulaw.decode(stream.read_recording(0, None))) < compute_dbfs(mulaw.decode(near_end)) - 15


@pytest.mark.parametrize("level", [0, -25])
@pytest.mark.parametrize("output", ["speech", "hum"])
async def test_near_end_without_echo_is_unchanged(detector, speech, output, level):
    near_end = mix_line((0.9, apply_gain(speech["request"], level)), seconds=3.5)
    stream, events = await run_detector(detector, near_end, [(0, HUM if output == "hum" else speech["greeting"])])
    assert get_start_times(events) == get_start_times((await run_detector(detector, near_end))[1]) != []
    assert stream.read_recording(0, None) == near_end


async def test_an_echo_that_stops_is_no_longer_subtracted(detector, speech):
    far_end = np.tile(speech["greeting"], 2)
    near_end = mix_line(
        (0.18, simulate_echo(far_end[: 2 * SAMPLE_RATE], -10)), (3, apply_gain(speech["request"], -15)), seconds=6
    )
    stream, events = await run_detector(detector, near_end, [(0, far_end)])
    assert 2.95 < get_start_times(events)[-1] < 3.2
    assert near_end.endswith(stream.read_recording(round(3.5 * SAMPLE_RATE), None))
