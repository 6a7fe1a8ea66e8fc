"""The remote party of one call, with the same interface on every carrier."""

import asyncio
from contextlib import AsyncExitStack

from offhook.loadtest.carrier import SimulatedCall
from tests.support.gateway import API_KEY, wait_until
from tests.support.sip_phone import Phone

_SIP_STATUSES = {"busy": "486 Busy Here", "completed": "200 OK"}


class Caller:
    """Subclasses set `call_id`, `from_` and `to` in `start_call`."""

    def __init__(self, gateway, carrier):
        self.gateway = gateway
        self.carrier = carrier
        self.exit_stack = AsyncExitStack()

    async def send_command(self, command, **body):
        status, response = await self.gateway.request_api("POST", f"/calls/{self.call_id}/{command}", body)
        assert status == 200, response

    async def wait_for_record(self, condition=lambda record: record["end_reason"]):
        async with asyncio.timeout(20):
            while not condition(record := await self.gateway.get_record(self.call_id)):
                await asyncio.sleep(0.02)
        return record

    async def wait_for_resume(self, reason):
        """Return once a session that was resumed for `reason` has played audio."""

        def has_resumed():
            session = self.gateway.node.session_manager.sessions.get(self.call_id)
            return session and session.state.config.resume_reason == reason

        byte_count = len(self.voiced_audio)
        await wait_until(lambda: has_resumed() and len(self.voiced_audio) > byte_count)


class WebhookCaller(Caller):
    from_ = "+12025550142"
    to = "+12025550100"

    async def start_call(self):
        self.call = SimulatedCall(self.gateway.http, self.gateway.url, API_KEY, carrier=self.carrier)
        self.call_id = self.call.id
        await self.exit_stack.enter_async_context(self.call)

    @property
    def voiced_audio(self):
        return bytes(self.call.played_audio).translate(None, b"\xff\x7f")

    @property
    def has_ended(self):
        return bool(self.call.get_event_times("closed"))

    def send_audio(self, mulaw):
        self.call.send_audio(mulaw)

    async def send_dtmf(self, digit):
        await self.call.send_dtmf(digit)

    async def receive_digits(self, digits):
        """Have the gateway send `digits`, and return those that arrived."""
        socket = self.call.socket
        await self.send_command("digits", digits=digits)
        await wait_until(lambda: self.call.socket is not socket)
        return "".join(verb.get("digits") for verb in self._get_verbs("Play"))

    async def answer_transfer(self, to, dial_status):
        """Request a transfer to `to`, end it with `dial_status`, and return the number that was dialed."""
        self.call.twilio.dial_status = dial_status
        dial_count = len(self._get_verbs("Dial"))
        await self.send_command("transfer", to=to)
        await wait_until(lambda: len(self._get_verbs("Dial")) > dial_count)
        return self._get_verbs("Dial")[-1][0].text

    async def hang_up(self):
        await self.exit_stack.aclose()

    def _get_verbs(self, tag):
        return [verb for verb in self.call.twilio.executed_verbs if verb.tag == tag]


class SipCaller(Caller):
    def __init__(self, gateway, address):
        super().__init__(gateway, "sip")
        self._address = address
        self.to = f"sip:agent@{address}"

    async def start_call(self):
        self._phone = await self.exit_stack.enter_async_context(Phone())
        self.exit_stack.push_async_callback(self.hang_up)
        self.from_ = self._phone.uri
        assert await self._phone.start_call(self._address) == 200
        [self.call_id] = [call_id for call_id in self.gateway.node.session_manager.sessions if call_id[:2] == "SI"]

    @property
    def voiced_audio(self):
        return self._phone.sound

    @property
    def has_ended(self):
        return self._phone.received_bye or self._phone.sent_bye

    def send_audio(self, mulaw):
        self._phone.pending_audio += mulaw

    async def send_dtmf(self, digit):
        self._phone.send_dtmf(digit)

    async def receive_digits(self, digits):
        await self.send_command("digits", digits=digits)
        await wait_until(lambda: len(self._phone.keys) >= len(digits))
        return self._phone.keys

    async def answer_transfer(self, to, dial_status):
        await self.send_command("transfer", to=to)
        target = await self._phone.answer_refer(_SIP_STATUSES[dial_status])
        return target.removeprefix("sip:").removesuffix("@127.0.0.1;user=phone")

    async def hang_up(self):
        if not self.has_ended:
            await self._phone.hang_up()
