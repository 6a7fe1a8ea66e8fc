"""Decides what an attempt's call means for its contact, without I/O."""

from typing import NamedTuple

from offhook.call.events import EndReason
from offhook.gateway.calls.end_reasons import END_POLICIES
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.store.campaigns.contacts import ContactStatus

# These would probably recur on every call, unlike the loss of a node.
_SYSTEMIC_REASONS = (EndReason.AGENT_FAILED, EndReason.HEARING_FAILED, EndReason.ENGINE_FAILED)


class AttemptOutcome(NamedTuple):
    status: ContactStatus
    error: str = ""
    can_retry: bool = False


def classify_call(record: CallRecord) -> AttemptOutcome:
    """A person who has answered is never called again, even if the call then failed."""
    assert record.end_reason
    if record.status == "completed":
        return AttemptOutcome("voicemail" if (record.answered_by or "").startswith("machine") else "completed")
    if record.status == "canceled":
        return AttemptOutcome("canceled")
    if record.end_reason is EndReason.NOT_CONNECTED and record.status in ("busy", "no-answer"):
        return AttemptOutcome("busy" if record.status == "busy" else "no-answer", can_retry=True)
    can_retry = not (record.answered_at or END_POLICIES[record.end_reason].is_normal)
    return AttemptOutcome("failed", record.error or record.end_reason.value, can_retry)


def is_systemic_failure(record: CallRecord) -> bool:
    return record.end_reason in _SYSTEMIC_REASONS
