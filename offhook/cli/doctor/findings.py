"""The result of a check."""

from enum import StrEnum
from typing import NamedTuple


class Verdict(StrEnum):
    OK = "ok"
    NOTE = "note"
    """Informational, or not configured yet."""
    FAIL = "FAIL"


class Finding(NamedTuple):
    verdict: Verdict
    text: str


def report_ok(text: str) -> Finding:
    return Finding(Verdict.OK, text)


def report_note(text: str) -> Finding:
    return Finding(Verdict.NOTE, text)


def report_failure(text: str) -> Finding:
    return Finding(Verdict.FAIL, text)
