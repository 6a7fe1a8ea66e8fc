"""Screens a warm transfer on a second leg, while the caller hears a ringback tone."""

import asyncio
from contextlib import suppress

import numpy as np

from offhook.call.actions import ClearAudio, SendAudio, SendMark
from offhook.call.events import DtmfReceived, FromCarrier, MarkReturned
from offhook.codecs import mulaw
from offhook.errors import OffhookError
from offhook.gateway.calls.end_reasons import TRANSFER_TIMEOUT_S, estimate_screening_s
from offhook.gateway.calls.state import CallState
from offhook.gateway.carriers.screening import ACCEPT_KEY, DECLINED, KEY_TIMEOUT_S, PromptSynthesizer
from offhook.gateway.carriers.sip.leg import DialResult, SipLeg
from offhook.gateway.carriers.sip.stack import SipStack

RINGBACK_PERIOD_S = 5
_RINGBACK_TONE = mulaw.encode(
    (0.1 * np.sin(2 * np.pi * 425 * np.arange(mulaw.SAMPLE_RATE) / mulaw.SAMPLE_RATE)).astype(np.float32)
)


async def transfer_with_summary(
    stack: SipStack, synthesizer: PromptSynthesizer, caller: SipLeg, uri: str, state: CallState
) -> DialResult:
    """Call `uri`, and connect `caller` to the callee if the callee accepts."""
    try:
        callee = await stack.dial(uri, state.record.own_number)
    except OffhookError as error:
        return DialResult("failed", str(error))
    result = DialResult("failed")
    screening = asyncio.create_task(_screen_callee(callee, synthesizer, state))
    try:
        while not (screening.done() or caller.is_closed):
            caller.send(SendAudio(_RINGBACK_TONE))
            closing = asyncio.create_task(caller.wait_until_closed())
            await asyncio.wait([screening, closing], timeout=RINGBACK_PERIOD_S, return_when=asyncio.FIRST_COMPLETED)
            closing.cancel()
        caller.send(ClearAudio())
        result = DialResult("no-answer") if caller.is_closed else screening.result()
        if result.status == "answered":
            result = await caller.connect_to(callee, TRANSFER_TIMEOUT_S)
        return result
    finally:
        screening.cancel()
        if result.status != "answered":
            await callee.hang_up()


async def _screen_callee(callee: SipLeg, synthesizer: PromptSynthesizer, state: CallState) -> DialResult:
    synthesis = asyncio.create_task(synthesizer.synthesize_prompt(state))
    try:
        if (result := await callee.wait_for_answer(TRANSFER_TIMEOUT_S)).status != "answered":
            return result
        if not (prompt := await synthesis):
            return DialResult("failed", "The transfer's summary could not be synthesized.")
    finally:
        synthesis.cancel()
    key = await _collect_key(callee, prompt, estimate_screening_s(state.config.transfer_summary) + KEY_TIMEOUT_S)
    return result if key == ACCEPT_KEY else DialResult(DECLINED)


async def _collect_key(callee: SipLeg, prompt: bytes, timeout_s: float) -> str | None:
    """Play `prompt`, and return the first key that is pressed during it or within KEY_TIMEOUT_S after it."""
    loop = asyncio.get_running_loop()
    keys: list[str] = []
    timeout = asyncio.timeout(timeout_s)  # A callee who puts the leg on hold never lets the prompt end.

    def handle_event(event: FromCarrier) -> None:
        if isinstance(event, DtmfReceived):
            keys.append(event.digit)
        if isinstance(event, DtmfReceived | MarkReturned) and not timeout.expired():
            timeout.reschedule(loop.time() + (0 if keys else KEY_TIMEOUT_S))

    with suppress(TimeoutError):
        async with timeout:
            callee.send(SendAudio(prompt))
            callee.send(SendMark("prompt"))
            await callee.run(lambda _: None, handle_event)
    return keys[0] if keys else None
