"""The tools with which a model controls its own call."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from redis.exceptions import RedisError

from offhook.call.events import EndCall, FromAgent, SendDigits, Transfer
from offhook.errors import OffhookError
from offhook.gateway.agents.tools.base import JsonObject, ToolError, ToolSpec
from offhook.gateway.agents.tools.keypad import PrivateKeypad
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.field_types import MAX_DIGITS, MAX_SUMMARY_CHARS, Digits
from offhook.gateway.outbound.destinations import get_address_key

END_CALL = "end_call"
TRANSFER_CALL = "transfer_call"
SEND_DIGITS = "send_digits"
COLLECT_DIGITS = "collect_digits"
OPT_OUT = "opt_out"
CONTROL_TOOL_NAMES = (END_CALL, TRANSFER_CALL, SEND_DIGITS, COLLECT_DIGITS, OPT_OUT)


class _TransferArguments(Struct):
    destination: str
    summary: str | None = None


class _SendDigitsArguments(Struct):
    digits: Digits


class _CollectDigitsArguments(Struct):
    name: Annotated[str, Meta(pattern=r"\A\w[\w -]{0,63}\Z")]
    length: Annotated[int, Meta(ge=0, le=MAX_DIGITS)] | None = None


@dataclass(frozen=True, kw_only=True)
class ControlServices:
    authorize_transfer: Callable[[CallRecord, str], AbstractAsyncContextManager[str]]
    add_do_not_call: Callable[[str], Awaitable[None]]
    set_recording_paused: Callable[[CallRecord, bool], Awaitable[bool]]
    """Returns False if the carrier is recording the call, and cannot be told."""


class CallControl:
    def __init__(
        self, record: CallRecord, transfers: Mapping[str, str], keypad: PrivateKeypad, services: ControlServices
    ) -> None:
        self.specs = build_control_specs(transfers)
        self._record = record
        self._transfers = transfers
        self._keypad = keypad
        self._services = services
        self._is_recording_paused = False

    async def invoke_tool(self, name: str, arguments: JsonObject) -> tuple[str, FromAgent | None]:
        """Return the result, and any event to emit once the result is saved. Raise ToolError for a failure."""
        try:
            if name == TRANSFER_CALL:
                return await self._transfer_call(msgspec.convert(arguments, _TransferArguments))
            if name == SEND_DIGITS:
                return "Sent.", SendDigits(msgspec.convert(arguments, _SendDigitsArguments).digits)
            if name == COLLECT_DIGITS:
                return await self._collect_digits(
                    msgspec.convert(arguments, _CollectDigitsArguments, strict=False)
                ), None
            if name == OPT_OUT:
                return await self._opt_out(), None
            return "The call is ending.", EndCall()
        except msgspec.ValidationError as error:
            raise ToolError(f"The tool was not run, because its arguments are invalid. {error}.") from error
        except RedisError as error:
            raise ToolError("The gateway's database is unavailable.") from error
        except OffhookError as error:
            raise ToolError(str(error)) from error

    async def _transfer_call(self, arguments: _TransferArguments) -> tuple[str, Transfer]:
        if not (destination := self._transfers.get(arguments.destination)):
            raise ToolError(f"destination must be one of: {', '.join(self._transfers)}.")
        async with self._services.authorize_transfer(self._record, destination) as to:
            return "The transfer has started.", Transfer(to, (arguments.summary or "").strip()[:MAX_SUMMARY_CHARS])

    async def _opt_out(self) -> str:
        record = self._record
        if not (key := get_address_key(record.to if record.direction.startswith("outbound") else record.from_)):
            raise ToolError("The caller's number is not known.")
        await self._services.add_do_not_call(key)
        return "This number will not be called again."

    async def _collect_digits(self, arguments: _CollectDigitsArguments) -> str:
        """Pause the carrier's recording, which would hold the keys' tones. The entry starts without waiting for that.

        After an unfinished entry the recording stays paused, because the caller may still be pressing keys.
        """
        collection = self._keypad.collect_digits(arguments.name, arguments.length)
        entry = asyncio.Task(collection, loop=asyncio.get_running_loop(), eager_start=True)
        try:
            if not (self._is_recording_paused or await self._services.set_recording_paused(self._record, True)):
                self._keypad.abandon_entry()
                raise ToolError("Digits cannot be collected, because the call's recording cannot be paused.")
            self._is_recording_paused = True
            placeholder = await entry
        finally:
            entry.cancel()
        self._is_recording_paused = not await self._services.set_recording_paused(self._record, False)
        return placeholder


def describe_failed_transfer(status: str) -> str:
    return f"The transfer failed ({status}). The caller is back with you, and has been told."


def build_control_specs(transfers: Mapping[str, str]) -> list[ToolSpec]:
    specs = [
        _build_spec(END_CALL, "Hang up. Say goodbye first."),
        _build_spec(
            SEND_DIGITS,
            "Press keys on the phone, to navigate an automated menu.",
            required=["digits"],
            digits={"type": "string", "description": "0 to 9, * and #. w is a short pause."},
        ),
        _build_spec(
            COLLECT_DIGITS,
            "Have the caller enter a private number, such as a card number or a PIN, on the keypad. Ask for it as you"
            " call this. The result is a placeholder such as [[card]]. Pass it unchanged to other tools as the number.",
            required=["name"],
            name={"type": "string", "description": "A name for the number, such as card"},
            length={"type": "integer", "description": "The number of digits. Omit it if the caller ends with #."},
        ),
        _build_spec(OPT_OUT, "Put this person on the do-not-call list, if they ask not to be called again."),
    ]
    transfer_spec = _build_spec(
        TRANSFER_CALL,
        "Transfer the caller to a person.",
        required=["destination"],
        destination={"type": "string", "enum": list(transfers)},
        summary={"type": "string", "description": "A sentence or two that the person hears before accepting the call"},
    )
    return [*specs, transfer_spec] if transfers else specs


def _build_spec(
    name: str, description: str, /, required: list[str] | None = None, **properties: JsonObject
) -> ToolSpec:
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": required or []})
