"""The interfaces that a carrier implements. A carrier translates between its protocol and a call's events and actions.

For each call, the carrier:

1. Calls `AdmissionController.register_call`, which records the call or raises CallRefusedError.
2. Calls `SessionManager.run_session` with a `MediaTransport`, which returns the call's state when the session ends.
3. Renders the result of `decide_next_step`. `CallLifecycle.resume_call` returns the config for another session, and
   `CallLifecycle.finalize_call` ends the call.

`CallLifecycle.report_status` tracks an outbound call until it is answered.
"""

from collections.abc import Callable
from typing import Protocol

from aiohttp import web

from offhook.call.actions import ToCarrier
from offhook.call.events import EndReason, FromCarrier
from offhook.errors import OffhookError
from offhook.gateway.calls.session_config import DialRequest
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.commands import StreamReconnect

DIAL_TIMEOUT_S = 10


class DialRefusedError(OffhookError):
    """The call was definitely not placed."""

    def __init__(self, message: str, field: str | None = None, status: int = 502) -> None:
        super().__init__(message)
        self.field = field
        self.status = 400 if field else status


class DialUnconfirmedError(OffhookError):
    """The call may have been placed."""


class MediaTransport(Protocol):
    """The audio and in-band events of one call."""

    def send(self, action: ToCarrier) -> None:
        """Queue `action` without blocking."""

    async def run(self, on_audio: Callable[[bytes], None], on_event: Callable[[FromCarrier], None]) -> EndReason:
        """Transfer media in both directions until the remote end disconnects."""

    def get_reconnect(self, stream_id: str) -> StreamReconnect | None:
        """Return None if the closing of `stream_id` ends the session, or else how the session continues."""
        return None


class CarrierAdapter(Protocol):
    """A carrier's HTTP routes and call control."""

    name: str = ""
    """The value of `carrier` in the API."""
    setup_hint: str = ""
    """A sentence that names the settings, if any, which the carrier still needs to place and end calls."""
    is_node_local: bool = False
    """Whether an outbound call's session must run on the node that dials it."""

    def create_routes(self) -> list[web.RouteDef]:
        """Return the routes to mount outside /v1. The carrier authenticates their requests."""
        return []

    def can_dial(self, to: str) -> bool: ...

    async def dial(self, request: DialRequest, request_id: str) -> str:
        """Place the call and return its id within DIAL_TIMEOUT_S, without waiting for an answer. Never retry.

        Call `CallLifecycle.confirm_dial(request_id, call_id)` before reporting the call's status.
        Raise OverloadedError if nothing was dialed, and this node may have a free slot later.
        """

    async def list_call_ids(self, to: str, from_: str, since: float) -> set[str] | None:
        """Return every call from `from_` to `to` that was created after the Unix time `since`, even if it is queued.

        Return None if the list could be incomplete. Raise the same errors as `dial`.
        """
        return None

    async def hang_up(self, record: CallRecord) -> bool:
        """End a call that has no session. Return False if it is another carrier's. Raise the same errors as `dial`."""

    async def set_recording_paused(self, record: CallRecord, is_paused: bool) -> bool:
        """Return False if this carrier is recording the call, and could not make the change."""
        return True

    def can_redirect(self, record: CallRecord) -> bool:
        """Return whether `redirect_call` can move this call to another node."""
        return False

    async def redirect_call(self, state: CallState) -> bool:
        """Continue a failed node's call as if its stream had closed. Return False if the call has ended.

        Raise the same errors as `dial`.
        """
        return False
