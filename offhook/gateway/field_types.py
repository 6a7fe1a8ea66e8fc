"""Constrained field types that commands, dial requests and agent messages share."""

from typing import Annotated

from msgspec import Meta

from offhook.synthesis import MAX_CALL_SPEED, MAX_INSTRUCTION_CHARS, MIN_CALL_SPEED

MAX_SAY_CHARS = 10_000
MAX_SUMMARY_CHARS = 1000
MAX_DIGITS = 64

Text = Annotated[str, Meta(max_length=MAX_SAY_CHARS)]
Summary = Annotated[str, Meta(max_length=MAX_SUMMARY_CHARS)]
Name = Annotated[str, Meta(max_length=200)]
Instructions = Annotated[str, Meta(max_length=MAX_INSTRUCTION_CHARS)]
Speed = Annotated[float, Meta(ge=MIN_CALL_SPEED, le=MAX_CALL_SPEED)]
Digits = Annotated[
    str, Meta(pattern=r"\A[0-9w#*]+\Z", max_length=MAX_DIGITS, description="one or more of 0 to 9, *, # and w")
]
