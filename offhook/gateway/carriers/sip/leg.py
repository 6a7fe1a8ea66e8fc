"""One SIP call as a `MediaTransport`."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import monotonic
from typing import Literal, NamedTuple

import structlog
from baresip import BaresipError, Event, StackEvent
from baresip.call import Call, CallState, CloseCause
from baresip.errors import StaleHandleError, split_status

from offhook.call.actions import ClearAudio, SendAudio, SendMark, ToCarrier
from offhook.call.events import DtmfReceived, EndReason, FromCarrier, HoldChanged, MarkReturned
from offhook.gateway.carriers.base import MediaTransport
from offhook.gateway.carriers.sip.invite import InviteInfo
from offhook.gateway.carriers.sip.media import InboundAudio, OutboundAudio
from offhook.gateway.outbound.sip_uri import SipUri

log = structlog.get_logger()

NO_AUDIO_TIMEOUT_S = 60
HOLD_TIMEOUT_S = 15 * 60
REPLACED_LEG_TIMEOUT_S = 5  # The callee should end a leg that has been replaced.
DIGIT_GAP_S = 0.1
DIGIT_PAUSE_S = 0.5
MAX_CAUSE_CHARS = 200
DTMF_DIGITS = frozenset("0123456789*#")

DialStatus = Literal["answered", "busy", "no-answer", "failed", "declined"]
_STATUS_BY_SIP_CODE: dict[int | None, DialStatus] = {
    408: "no-answer",
    480: "no-answer",
    487: "no-answer",
    486: "busy",
    600: "busy",
    603: "busy",
}


class DialResult(NamedTuple):
    status: DialStatus
    cause: str | None = None


class _Callbacks(NamedTuple):
    on_audio: Callable[[bytes], None]
    on_event: Callable[[FromCarrier], None]


class SipLeg(MediaTransport):
    def __init__(self, call: Call, invite: InviteInfo, missed_events: Iterable[StackEvent] = ()) -> None:
        self.peer, self.from_, self.to, self.headers = invite
        self.is_ringing = call.state is CallState.INCOMING
        """Whether the call is inbound and has been neither answered nor rejected."""
        self._call = call
        self._outbound_audio = OutboundAudio(call.audio)
        self._inbound_audio = InboundAudio(call.audio)
        self._callbacks: _Callbacks | None = None
        self._is_on_hold = True
        """Also true until the call is established, because the peer hears nothing then either."""
        self._dtmf_task: asyncio.Task[None] | None = None
        self._hangup_task: asyncio.Task[None] | None = None
        self.bridged_leg: SipLeg | None = None
        """The leg that this one exchanges audio with, without the gateway."""
        self._dial_result: asyncio.Future[DialResult] = asyncio.get_running_loop().create_future()
        self._closed = asyncio.Event()
        self._end_reason = EndReason.CALLER_HUNG_UP
        call.on(self._on_stack_event)
        for event in missed_events:
            if event.call == call.handle:
                self._on_stack_event(event)

    @property
    def sip_call_id(self) -> str:
        return self._call.call_id or ""

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    async def wait_until_closed(self) -> None:
        await self._closed.wait()

    async def wait_for_answer(self, timeout_s: float) -> DialResult:
        """Wait up to `timeout_s` for an answer, and hang up if none arrives."""
        try:
            async with asyncio.timeout(timeout_s):
                return await asyncio.shield(self._dial_result)
        except TimeoutError:
            await self.hang_up()
            return DialResult("no-answer", f"No answer came within {timeout_s:g} s.")

    async def answer(self) -> bool:
        """Answer the call if it is ringing, and return whether it is established."""
        if self.is_ringing and not self.is_closed:
            self.is_ringing = False
            try:
                await self._call.answer()
            except BaresipError as error:
                log.warning("SIP call not answered", cause=str(error))
                await self.reject(500)
        return (await self.wait_for_answer(NO_AUDIO_TIMEOUT_S)).status == "answered" and not self.is_closed

    async def reject(self, code: int) -> None:
        self.is_ringing = False
        with suppress(StaleHandleError):  # The peer has already cancelled the call.
            await self._call.reject(code)

    async def hang_up(self) -> None:
        with suppress(BaresipError):  # The call has already ended, or the stack has stopped.
            await self._call.hangup()

    async def transfer(self, to: SipUri, timeout_s: float) -> DialResult:
        """Send REFER to `to`. This leg ends if the target answers, and continues otherwise."""
        try:
            await self._call.transfer(f"<{to}>", timeout=timeout_s)
        except BaresipError as error:
            timed_out = isinstance(error.__context__, TimeoutError)
            return DialResult(
                _STATUS_BY_SIP_CODE.get(408 if timed_out else getattr(error, "status", None), "failed"), str(error)
            )
        return DialResult("answered")

    async def connect_to(self, callee: "SipLeg", timeout_s: float) -> DialResult:
        """Send REFER with Replaces, which ends both legs. If the peer refuses that, bridge their audio instead."""
        with suppress(BaresipError):
            await self._call.attended_transfer(callee._call, timeout=timeout_s)
            callee.hang_up_later(REPLACED_LEG_TIMEOUT_S)
            return DialResult("answered")
        try:
            for leg in (self, callee):
                await leg._call.resume()
            for leg in (self, callee):
                await leg._call.set_rtp_timeout(HOLD_TIMEOUT_S)
            await self._call.bridge(callee._call)
        except BaresipError as error:
            return DialResult("failed", str(error))
        self.bridged_leg = callee
        callee.bridged_leg = self
        return DialResult("answered")

    def hang_up_later(self, delay_s: float) -> None:
        asyncio.get_running_loop().call_later(delay_s, self.abort_call, EndReason.TRANSFERRED)

    def send(self, action: ToCarrier) -> None:
        if isinstance(action, SendAudio):
            self._outbound_audio.enqueue_audio(action.mulaw)
        elif isinstance(action, ClearAudio):
            self._outbound_audio.clear_audio()
        else:
            self._outbound_audio.enqueue_cue(action)
        self._advance_playout()

    async def run(self, on_audio: Callable[[bytes], None], on_event: Callable[[FromCarrier], None]) -> EndReason:
        """Answer the call if it is ringing. After cancellation the call stays established, and can be run again."""
        self._callbacks = _Callbacks(on_audio, on_event)
        try:
            if self._is_on_hold:
                on_event(HoldChanged(True))
            await self.answer()
            await self._closed.wait()
            # A REFER cannot be withdrawn, so a transfer that timed out may still succeed.
            return EndReason.TRANSFERRED if self._call.close_cause is CloseCause.TRANSFERRED else self._end_reason
        finally:
            self._callbacks = None
            self._outbound_audio.reset_queue()
            self._advance_playout()

    def tick(self, now: float) -> None:
        if self.bridged_leg and self.bridged_leg.is_closed:
            self.abort_call(EndReason.TRANSFERRED)
        if self.bridged_leg or self._call.state is not CallState.ESTABLISHED:
            return
        self._update_hold_state(now)
        self._advance_playout()
        for frame in self._inbound_audio.read_frames(now):
            if self._callbacks:
                self._callbacks.on_audio(frame)
        while self._callbacks and not self._dtmf_task and (cue := self._outbound_audio.pop_due_cue()):
            if isinstance(cue, SendMark):
                self._callbacks.on_event(MarkReturned(cue.name))
            else:
                self._dtmf_task = asyncio.create_task(self._send_digits(cue.digits))
        # baresip's `rtp_timeout` never fires for a peer that has sent no packets at all.
        if now - self._inbound_audio.last_received_at > (HOLD_TIMEOUT_S if self._is_on_hold else NO_AUDIO_TIMEOUT_S):
            self.abort_call(EndReason.CONNECTION_LOST)

    def abort_call(self, reason: EndReason) -> None:
        """Hang up without waiting for the peer."""
        if not (self._hangup_task or self.is_closed):
            self._end_reason = reason
            self._closed.set()
            self._hangup_task = asyncio.create_task(self.hang_up())

    def _update_hold_state(self, now: float) -> None:
        if self._is_on_hold == self._outbound_audio.is_open:
            self._is_on_hold = not self._is_on_hold
            self._inbound_audio.last_received_at = now
            if self._callbacks:
                self._callbacks.on_event(HoldChanged(self._is_on_hold))

    def _advance_playout(self) -> None:
        if not self._dtmf_task:  # Audio that follows digits waits until they have been sent.
            self._outbound_audio.advance_playout()

    async def _send_digits(self, digits: str) -> None:
        try:
            for digit in digits:
                if digit != "w":
                    await self._call.send_dtmf(digit)
                await asyncio.sleep(DIGIT_PAUSE_S if digit == "w" else DIGIT_GAP_S)
        except BaresipError as error:
            log.warning("digits not sent", cause=str(error))
        finally:
            self._dtmf_task = None

    def _on_stack_event(self, event: StackEvent) -> None:
        match event.event:
            case Event.CALL_ESTABLISHED if not self._dial_result.done():
                self._inbound_audio.start(now := monotonic())
                self._update_hold_state(now)
                self._dial_result.set_result(DialResult("answered"))
            case Event.CALL_DTMF_START if self._callbacks and event.text in DTMF_DIGITS:
                self._callbacks.on_event(DtmfReceived(event.text))
            case Event.CALL_CLOSED:
                if not self._dial_result.done():
                    code, _ = split_status(event.text or "")
                    cause = f"SIP: {event.text}"[:MAX_CAUSE_CHARS] if event.text else None
                    self._dial_result.set_result(DialResult(_STATUS_BY_SIP_CODE.get(code, "failed"), cause))
                self._closed.set()
