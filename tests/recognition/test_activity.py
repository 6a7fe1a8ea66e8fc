import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.call.events import SpeechStarted, SpeechStopped
from offhook.recognition.activity import HANGOVER_WINDOWS, ActivityTracker, HangoverGate


def find_changes(probabilities):
    """Return the type of each change, the window at which it happened, and the window at which it was detected."""
    tracker = ActivityTracker()
    updates = enumerate(map(tracker.update, probabilities), 1)
    return [(change[0], now - change[1], now) for now, change in updates if change]


def test_isolated_speech_windows_are_ignored():
    assert find_changes([0.9, 0.1] * 40) == []


def test_short_sound_starts_and_stops():
    assert find_changes([0.1] * 3 + [0.9] * 5 + [0.1] * 30) == [(SpeechStarted, 3, 5), (SpeechStopped, 8, 12)]


def test_vad_ignores_short_pauses():
    assert find_changes(([0.9] * 7 + [0.1] * 3) * 4 + [0.1]) == [(SpeechStarted, 0, 2), (SpeechStopped, 37, 41)]


def test_uncertain_windows_delay_stop_but_not_its_offset():
    assert find_changes([0.9] * 2 + [0.4] * 3 + [0.1] * 6)[1] == (SpeechStopped, 2, 9)


@given(st.lists(st.tuples(st.sampled_from([0.1, 0.4, 0.9]), st.integers(1, 8))))
def test_starts_and_stops_alternate(runs):
    found = find_changes([p for p, windows in runs for _ in range(windows)] + [0] * 6)
    assert [event for event, _, _ in found] == [SpeechStarted, SpeechStopped] * (len(found) // 2)
    moments = [moment for _, moment, _ in found]
    assert moments == sorted(set(moments))


def test_uncertain_sound_stops_eventually():
    assert [change[0] for change in find_changes([0.9] * 3 + [0.4] * 100)] == [SpeechStarted, SpeechStopped]


@pytest.mark.parametrize(("probabilities", "expected_window"), [([0.9] * 1000, 627), (([0.9] * 99 + [0.1]) * 7, 399)])
def test_continuous_speech_is_split_for_the_recognizer(probabilities, expected_window):
    changes = find_changes(probabilities)
    assert changes[1][:2] == (SpeechStopped, expected_window) and changes[2][0] is SpeechStarted


def test_drop_in_level_is_hangover_for_a_limited_time():
    results = list(map(HangoverGate().is_hangover, [3000, 300] + [30] * HANGOVER_WINDOWS))
    assert results == [False] * 2 + [True] * (HANGOVER_WINDOWS - 2) + [False] * 2
