"""Executes an operator's requests on a call, whichever node owns it."""

from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Protocol

from offhook.call.events import Ended, EndReason
from offhook.errors import OffhookError
from offhook.gateway.calls.end_reasons import CallStatus
from offhook.gateway.calls.lifecycle import CallLifecycle
from offhook.gateway.calls.rpc import ClusterRpc, NodeUnreachableError
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.commands import CallStateError, Command, HangUpCommand, TransferCommand, UpdateVoiceCommand
from offhook.gateway.recordings.retention import RecordingRetention
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.schema import UnknownFormatError

COMMAND_TIMEOUT_S = 3
VOICE_CHANGE_TIMEOUT_S = 60  # The new voice may have to be downloaded.


class UnknownCallError(OffhookError):
    def __init__(self) -> None:
        super().__init__("There is no call with this id.")


class CallDialer(Protocol):
    """The part of `outbound.dialer.Dialer` that the controller uses."""

    @property
    def setup_hint(self) -> str: ...

    def authorize_transfer(self, record: CallRecord, to: str) -> AbstractAsyncContextManager[str]: ...

    async def hang_up(self, record: CallRecord) -> bool: ...


class CallController:
    def __init__(
        self,
        store: CallStore,
        lifecycle: CallLifecycle,
        rpc: ClusterRpc,
        dialer: CallDialer,
        recordings: RecordingRetention | None,
    ) -> None:
        self._recordings = recordings
        self._store = store
        self._lifecycle = lifecycle
        self._rpc = rpc
        self._dialer = dialer

    async def get_record(self, call_id: str) -> CallRecord:
        return (await self._get_state(call_id)).public_record

    async def send_command(self, call_id: str, command: Command) -> CallRecord:
        state = await self._get_state(call_id)
        if isinstance(command, TransferCommand):
            _require_owner(state)  # An error about the call's state takes precedence over one about the destination.
            async with self._dialer.authorize_transfer(state.record, command.to) as to:
                await self._send_to_owner(state, TransferCommand(to, command.summary))
        else:
            await self._send_to_owner(state, command)
        return await self.get_record(call_id)

    async def hang_up(self, call_id: str) -> CallRecord:
        """End the call. The record of a call that has already ended is unchanged."""
        state = await self._get_state(call_id)
        try:
            await self._send_to_owner(state, HangUpCommand())
        except (CallStateError, NodeUnreachableError):
            await self._hang_up_without_session(state)
        return await self.get_record(call_id)

    async def delete_record(self, call_id: str) -> None:
        record = None
        with suppress(UnknownFormatError):  # Deletion needs no knowledge of the format.
            if not (record := await self.get_record(call_id)).end_reason:
                raise CallStateError("The call has not ended. Hang it up first.")
        async with self._recordings.erase_recording(call_id, record) if self._recordings else nullcontext():
            await self._store.delete_call(call_id)

    async def _hang_up_without_session(self, state: CallState) -> None:
        record = state.record
        # Any other call ends when its carrier next requests a stream.
        is_held_by_carrier = (
            record.transferred_to or state.config.relay or (state.config.dial_request and not state.is_finalized)
        )
        if (
            is_held_by_carrier
            and not await self._dialer.hang_up(record)
            and record.transferred_to
            and not state.public_record.end_reason
        ):
            raise CallStateError(f"Only the carrier can end a call that it is transferring. {self._dialer.setup_hint}")
        if not state.expired_at:
            status: CallStatus | None = "canceled" if record.status in ("queued", "ringing") else None
            await self._lifecycle.finalize_call(record.id, Ended(EndReason.OPERATOR_HUNG_UP), status)

    async def _send_to_owner(self, state: CallState, command: Command) -> None:
        changes_voice = isinstance(command, UpdateVoiceCommand) and command.voice
        timeout_s = VOICE_CHANGE_TIMEOUT_S if changes_voice else COMMAND_TIMEOUT_S
        await self._rpc.send_request(_require_owner(state), state.record.id, command, timeout_s)

    async def _get_state(self, call_id: str) -> CallState:
        if state := await self._store.get_state(call_id):
            return state
        raise UnknownCallError


def _require_owner(state: CallState) -> str:
    """Return the id of the node that owns the call, or raise CallStateError."""
    record = state.public_record
    if record.end_reason:
        raise CallStateError("The call has ended.")
    if state.lease.node_id:
        return state.lease.node_id
    if record.transferred_to:
        raise CallStateError("The call is being transferred.")
    raise CallStateError("The call is between two streams." if record.session_id else "The call has not been answered.")
