"""Computes one call's latencies and faults from its timeline."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from offhook.loadtest.call import EventKind, TimelineEvent, slice_timeline

MISSED_BARGE_IN_S = 1.0  # A barge-in is missed if playback continues this long into the caller's speech.
STALE_WINDOW_S = 0.5  # Later audio may be a reply that has correctly resumed.
CLEAR_TO_QUIET_S = 0.1


class SpokenTurn(NamedTuple):
    """The start of a caller's recording, and the start and end of the speech in it."""

    start_s: float
    onset_s: float
    end_s: float


@dataclass
class CallMetrics:
    greeting_s: float | None = None
    """From the start of the stream."""
    replies_s: list[float] = field(default_factory=list)
    pending_reply_s: float = 0
    """The wait for a reply that had not started when the call ended."""
    barge_ins_s: list[float] = field(default_factory=list)
    missed_barge_ins: int = 0
    early_replies: int = 0
    """Replies that started in a pause within the caller's turn."""
    gaps_s: list[float] = field(default_factory=list)
    stale_s: float = 0
    scenario_s: float | None = None
    """The duration of the call, if it completed a scenario."""


def compute_call_metrics(
    timeline: Sequence[TimelineEvent], turns: Sequence[SpokenTurn], end_s: float, agent_turns_s: Sequence[float] = ()
) -> CallMetrics:
    """`end_s` is the time of the hang-up. `agent_turns_s` are the start times of the agent's turns, if known."""

    def find_first(kind: EventKind, from_s: float, until_s: float) -> float | None:
        return next((event.at_s for event in slice_timeline(timeline, from_s, until_s) if event.kind == kind), None)

    transitions = [event for event in timeline if event.kind in ("playing", "quiet")]

    def is_playing(time_s: float) -> bool:
        return bisect_right(transitions, time_s, key=lambda event: event.at_s) % 2 == 1

    starts_s = [*(turn.start_s for turn in turns), math.inf]
    metrics = CallMetrics(greeting_s=find_first("audible", 0, starts_s[0]))
    for turn, next_turn_s in zip(turns, starts_s[1:], strict=True):
        clear_s = find_first("clear", turn.start_s, next_turn_s)
        if clear_s is not None and is_playing(min(clear_s, turn.onset_s)):
            metrics.barge_ins_s.append(max(0, clear_s - turn.onset_s))
            until_s = min(clear_s + STALE_WINDOW_S, turn.end_s)
            metrics.stale_s += sum(event.duration_s for event in slice_timeline(timeline, clear_s, until_s))
        elif is_playing(turn.onset_s) and end_s > (deadline_s := turn.onset_s + MISSED_BARGE_IN_S):
            metrics.missed_barge_ins += find_first("quiet", turn.onset_s, deadline_s) is None
        metrics.early_replies += find_first("playing", turn.onset_s, turn.end_s) is not None
        is_overlapping = clear_s is None and is_playing(turn.end_s)
        if not is_overlapping and (reply_s := find_first("audible", turn.end_s, next_turn_s)) is not None:
            metrics.replies_s.append(reply_s - turn.end_s)
        elif not is_overlapping and next_turn_s == math.inf:
            metrics.pending_reply_s = max(0, end_s - turn.end_s)
    reply_starts_s = {find_first("playing", turn.end_s, math.inf) for turn in turns}
    reply_starts_s |= {find_first("playing", turn_s, math.inf) for turn_s in agent_turns_s}
    for stop, start in pairwise(transitions):
        was_cleared = find_first("clear", stop.at_s - CLEAR_TO_QUIET_S, start.at_s) is not None
        is_reply = start.at_s in reply_starts_s or any(turn.start_s < start.at_s < turn.end_s for turn in turns)
        if stop.kind == "quiet" and not was_cleared and not is_reply:
            metrics.gaps_s.append(start.at_s - stop.at_s)
    return metrics
