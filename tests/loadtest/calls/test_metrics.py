"""Call metrics computed from synthetic timelines."""

import re

import numpy as np
import pytest

from offhook.loadtest.call import TimelineEvent
from offhook.loadtest.calls.metrics import CallMetrics, SpokenTurn, compute_call_metrics
from offhook.loadtest.calls.utterances import CallerUtterance
from tests.support.signals import generate_noise

TURN = SpokenTurn(start_s=3, onset_s=3.25, end_s=5)


def compute_metrics(timeline, end_s=9):
    timeline = re.sub(r"playing (\S+?)(,|$)", r"playing \1, audible \1\2", timeline)
    events = [event.split() for event in timeline.split(",")]
    return compute_call_metrics(
        [TimelineEvent(float(at), kind, *map(float, more)) for kind, at, *more in events], [TURN], end_s
    )


@pytest.mark.parametrize(
    ("timeline", "expected"),
    [
        ("clear 3.375, quiet 3.39, audio 5.74 1, playing 5.75", {"barge_ins_s": [0.125], "replies_s": [0.75]}),
        ("clear 3.125, quiet 3.14", {"barge_ins_s": [0], "pending_reply_s": 4}),
        ("clear 4.75, quiet 4.76", {"barge_ins_s": [1.5], "pending_reply_s": 4}),
        ("clear 3.375, audio 3.38 0.25, quiet 3.63", {"barge_ins_s": [0.125], "stale_s": 0.25, "pending_reply_s": 4}),
        ("quiet 5.5, playing 5.75", {"missed_barge_ins": 1}),
        ("quiet 3.3, playing 5.5", {"replies_s": [0.5]}),
        ("quiet 1, playing 1.25, quiet 2, playing 6, quiet 7, playing 7.5", {"gaps_s": [0.25, 0.5], "replies_s": [1]}),
        ("quiet 2, playing 4.2, clear 4.3, quiet 4.32, playing 6", {"early_replies": 1, "replies_s": [1]}),
    ],
    ids=["barge-in", "early", "late", "stale", "missed", "ended by itself", "gaps", "answered in a pause"],
)
def test_metrics_match_timeline(timeline, expected):
    assert compute_metrics(f"playing 0.5, {timeline}") == CallMetrics(greeting_s=0.5, **expected)


def test_greeting_time_skips_leading_silence():
    assert compute_call_metrics([TimelineEvent(0.1, "playing"), TimelineEvent(2.1, "audible")], [], 9) == CallMetrics(
        greeting_s=2.1
    )


def test_hangup_during_barge_in_is_not_a_miss():
    assert compute_metrics("playing 0.5", end_s=3.3) == CallMetrics(greeting_s=0.5)


def test_utterance_bounds_exclude_silence():
    line = CallerUtterance.from_pcm(
        np.concatenate(
            [generate_noise(2000, -70), generate_noise(400, -40), generate_noise(4000), generate_noise(3000, -70)]
        )
    )
    assert (line.onset_s, line.end_s) == (0.25, 0.8)
