"""Numbers and timestamps the turns of a call's record."""

from typing import NamedTuple


class TurnPosition(NamedTuple):
    turn_index: int
    at_ms: int
    """Since the call was answered."""


class TurnCounter:
    def __init__(self, answered_at: float, turn_count: int) -> None:
        self.answered_at = answered_at
        self.turn_count = turn_count

    def allocate_turn(self, started_at: float) -> TurnPosition:
        self.turn_count += 1
        return TurnPosition(self.turn_count - 1, convert_to_ms(started_at - self.answered_at))


def convert_to_ms(seconds: float) -> int:
    return round(1000 * seconds)
