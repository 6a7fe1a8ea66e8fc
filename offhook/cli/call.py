"""`offhook call`."""

import asyncio
import uuid
from typing import Any

from offhook.cli.address import Address
from offhook.cli.client_key import load_client_key
from offhook.client import GatewayClient, ResponseError
from offhook.errors import OffhookError
from offhook.http_client import sanitize_line

POLL_INTERVAL_S = 0.3
MAX_FAILED_POLLS = 20  # A node may be replaced during the call.
_NOT_DIALED_CODES = ("carrier_refused", "agent_unreachable", "overloaded")


async def place_and_follow_call(address: Address, dial_request: dict[str, Any], idempotency_key: str | None) -> None:
    async with GatewayClient(address.base_url, load_client_key(address.data_dir)) as gateway:
        dial_task = asyncio.create_task(_place_call(gateway, dial_request, idempotency_key or uuid.uuid4().hex))
        try:
            call = await asyncio.shield(dial_task)  # The gateway dials even if this request is abandoned.
            print(f"Calling {call['to']} as {call['id']}. Ctrl-C hangs up.", flush=True)
            call = await _follow_call(gateway, call)
        except asyncio.CancelledError:
            await gateway.send_request("DELETE", f"/v1/calls/{(await dial_task)['id']}")
            raise
    if call["status"] != "completed":
        cause = call["error"] or call["end_reason"]
        raise OffhookError(f"The call ended as {call['status']}: {sanitize_line(cause, len(cause))}")


async def _place_call(gateway: GatewayClient, dial_request: dict[str, Any], idempotency_key: str) -> Any:
    try:
        return await gateway.send_request(
            "POST", "/v1/calls", dial_request, headers={"Idempotency-Key": idempotency_key}
        )
    except OffhookError as error:
        if isinstance(error, ResponseError) and (error.status < 500 or error.code in _NOT_DIALED_CODES):
            raise
        advice = f"To try again without dialling twice, add --idempotency-key {idempotency_key}"
        raise OffhookError(f"{error}\n{advice}") from error


async def _follow_call(gateway: GatewayClient, call: dict[str, Any]) -> dict[str, Any]:
    status = None
    printed_count = 0
    failed_poll_count = 0
    while True:
        # An agent's turn is printed once its `heard` text is final.
        for turn in call["turns"][printed_count:]:
            is_speech = turn["role"] == "agent" and turn["text"]
            if is_speech and not (turn["heard"] or turn["interrupted"] or call["ended_at"]):
                break
            print(format_turn(turn), flush=True)
            printed_count += 1
        if status != (status := call["status"]):
            print(f"[{status}]", flush=True)
        if call["ended_at"]:
            return call
        await asyncio.sleep(POLL_INTERVAL_S)
        try:
            call = await gateway.send_request("GET", f"/v1/calls/{call['id']}")
            failed_poll_count = 0
        except OffhookError:
            if (failed_poll_count := failed_poll_count + 1) == MAX_FAILED_POLLS:
                raise


def format_turn(turn: dict[str, Any]) -> str:
    if turn["role"] == "caller":
        words = "(a key)" if turn["keypress"] else turn["text"] or "(speech)"
    else:
        words = "(keys)" if turn.get("keypress") else turn["heard"] + " [interrupted]" * turn["interrupted"]
    return f"  {turn['role'] + ':':7} {sanitize_line(words, len(words))}"
