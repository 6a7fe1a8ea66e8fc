import asyncio
import socket
import sys
import time

import pytest

from offhook.call.actions import ClearAudio, SendAudio, SendDtmf, SendMark
from offhook.call.events import DtmfReceived, EndReason, HoldChanged, MarkReturned
from offhook.codecs.mulaw import FRAME_BYTES, SILENCE
from offhook.errors import InvalidFieldError, OffhookError
from offhook.gateway.carriers.sip import leg as leg_module
from offhook.gateway.carriers.sip.stack import SipStack
from offhook.gateway.outbound.sip_uri import SipUri
from tests.support import softphone
from tests.support.gateway import wait_until
from tests.support.sip_phone import Phone, find_free_port, run_process, run_sipp

RAMP = bytes(range(1, 101)) * 8  # A tenth of a second, with no silence in it.


class Endpoint:
    def __init__(self, exit_stack):
        self._exit_stack = exit_stack
        self.legs = asyncio.Queue()
        self.audio = bytearray()
        self.events = []

    async def start_stack(self, host="127.0.0.1", **options):
        self.address = f"127.0.0.1:{(port := find_free_port())}"
        self.stack = await self._exit_stack.enter_async_context(
            SipStack(f"{host}:{port}", ["127.0.0.1/32"], self.legs.put_nowait, **options)
        )

    async def create_phone(self, *arguments):
        return await self._exit_stack.enter_async_context(Phone(*arguments))

    async def connect_call(self, *headers, **media):
        phone = await self.create_phone()
        calling = asyncio.create_task(phone.start_call(self.address, *headers, **media))
        leg = await self.legs.get()
        assert await leg.answer()
        assert await calling == 200
        return phone, leg

    def run_leg(self, leg):
        task = asyncio.create_task(leg.run(self.audio.extend, self.events.append))
        self._exit_stack.callback(task.cancel)
        return task


@pytest.fixture
async def endpoint(stack):
    await (endpoint := Endpoint(stack)).start_stack()
    return endpoint


async def test_audio_and_dtmf_pass_unchanged_in_both_directions(endpoint):
    phone, leg = await endpoint.connect_call()
    running = endpoint.run_leg(leg)
    for action in (
        SendAudio(RAMP * 12),
        SendMark("played"),
        SendDtmf("4w#"),
        SendMark("pressed"),
        SendAudio(RAMP[::-1]),
    ):
        leg.send(action)
    phone.pending_audio += RAMP * 3
    phone.send_dtmf("7")
    await wait_until(lambda: MarkReturned("played") in endpoint.events)
    assert len(phone.sound) >= len(RAMP) * 6
    await wait_until(lambda: MarkReturned("pressed") in endpoint.events and phone.sound.endswith(RAMP[::-1]))
    assert (phone.sound, phone.keys) == (RAMP * 12 + RAMP[::-1], "4#")
    assert endpoint.audio.replace(b"\xff", b"") == RAMP * 3
    assert DtmfReceived("7") in endpoint.events and len(endpoint.events) == 3
    await phone.hang_up()
    assert await running == EndReason.CALLER_HUNG_UP


async def test_clear_returns_marks_and_keeps_later_audio(endpoint):
    phone, leg = await endpoint.connect_call()
    endpoint.run_leg(leg)
    leg.send(SendAudio(b"\x70" * 8000 * 60))
    leg.send(SendMark("cut"))
    await wait_until(lambda: phone.sound)
    for action in (ClearAudio(), SendAudio(RAMP), SendMark("next")):
        leg.send(action)
    await wait_until(lambda: len(endpoint.events) == 2 and phone.sound.endswith(RAMP))
    assert endpoint.events == [MarkReturned("cut"), MarkReturned("next")]
    assert phone.sound.count(b"\x70") < 8000  # baresip had been handed that much.


async def test_rerun_leg_drops_previous_session_audio(endpoint):
    phone, leg = await endpoint.connect_call()
    first = endpoint.run_leg(leg)
    leg.send(SendAudio(b"\x70" * 8000 * 60))
    leg.send(SendMark("old"))
    await wait_until(lambda: phone.sound)
    first.cancel()
    await asyncio.wait([first])
    endpoint.run_leg(leg)
    leg.send(SendAudio(RAMP))
    leg.send(SendMark("new"))
    await wait_until(lambda: endpoint.events and phone.sound.endswith(RAMP))
    assert endpoint.events == [MarkReturned("new")]


async def test_audio_survives_session_refresh_and_holds(endpoint):
    phone, leg = await endpoint.connect_call("Supported: timer", "Session-Expires: 90", direction="inactive")
    endpoint.run_leg(leg)
    leg.send(SendAudio(RAMP * 12))
    leg.send(SendMark("played"))

    async def send_offer(on_hold, **media):
        reports = len(endpoint.events)
        assert await phone.send_invite(**media) == 200
        leg.send(SendAudio(b""))  # As when speech is still being made.
        await wait_until(lambda: HoldChanged(on_hold) in endpoint.events[reports:])

    await wait_until(lambda: endpoint.events == [HoldChanged(True)])
    for hold in ({"direction": "sendonly"}, {"media_host": "0.0.0.0"}):
        await send_offer(False)
        await send_offer(True, **hold)
    await send_offer(False)
    assert await phone.send_invite() == 200
    min_samples = len(RAMP) * 12 - 3 * FRAME_BYTES  # A frame may be on its way out at each hold, and at the refresh.
    await wait_until(lambda: MarkReturned("played") in endpoint.events and len(phone.sound) >= min_samples)


async def test_silent_peer_yields_silence_then_times_out(endpoint, monkeypatch):
    phone, leg = await endpoint.connect_call()
    phone.is_mute = True
    monkeypatch.setattr(leg_module, "NO_AUDIO_TIMEOUT_S", 0.5)
    assert await endpoint.run_leg(leg) == EndReason.CONNECTION_LOST
    assert len(endpoint.audio) > 3000 and set(endpoint.audio) == {0xFF}
    await wait_until(lambda: phone.received_bye)


async def test_leg_exposes_parties_and_forwarded_headers(endpoint):
    kept = ("X-Name : Zoë", "X-Long: a\r\n b", "X-Long: c", "User-to-User: 0A;encoding=hex")
    phone, leg = await endpoint.connect_call(*kept, f"X-Huge: {'a' * 5000}", "Subject: no")
    assert (leg.from_, leg.to) == (phone.uri, f"sip:agent@{endpoint.address}")
    assert leg.headers == {"X-Name": "Zoë", "X-Long": "a b, c", "User-to-User": "0A;encoding=hex"}
    assert len(leg.sip_call_id) == 32


async def test_unlisted_source_is_rejected_despite_headers(endpoint):
    unlisted_phone = await endpoint.create_phone("127.0.0.2")
    assert await unlisted_phone.start_call(endpoint.address, claimed_address="127.0.0.1:5060") == 403
    assert endpoint.legs.empty() and not unlisted_phone.messages


async def test_reject_sends_given_status_code(endpoint):
    calling = asyncio.create_task((await endpoint.create_phone()).start_call(endpoint.address))
    await (await endpoint.legs.get()).reject(503)
    assert await calling == 503


async def test_cancel_during_answer_is_caller_hangup(endpoint):
    phone = await endpoint.create_phone()
    calling = asyncio.create_task(phone.start_call(endpoint.address))
    leg = await endpoint.legs.get()
    phone.cancel()
    time.sleep(0.05)  # baresip's thread learns of it, and the leg does not yet.
    assert await endpoint.run_leg(leg) == EndReason.CALLER_HUNG_UP
    assert await calling == 487


async def test_sipp_over_tcp_reaches_wildcard_listener(stack):
    await (endpoint := Endpoint(stack)).start_stack("0.0.0.0")
    async with run_sipp("-sn", "uac", "-t", "t1", "-m", 1, "-d", 300, endpoint.address) as finished:
        assert await (await endpoint.legs.get()).answer()
        status, output = await finished
    assert status == 0, output


@pytest.mark.parametrize(
    ("reply", "status", "cause"),
    [
        ("200 OK", "answered", None),
        ("486 Busy Here", "busy", "SIP: 486 Busy Here"),
        ("404 Not Found", "failed", "SIP: 404 Not Found"),
        ("180 Ringing", "no-answer", "No answer came within 0.2 s."),
    ],
)
async def test_dial_result_matches_response(endpoint, reply, status, cause):
    phone = await endpoint.create_phone()
    leg = await endpoint.stack.dial(f"{phone.uri}?X-Case=a%20b&User-to-User=0A%3Bencoding%3Dhex", "+12025550100")
    invite = await phone.answer_invite(reply)
    assert invite["From"].startswith(f"<sip:+12025550100@{endpoint.address}")
    assert (invite["X-Case"], invite["User-to-User"]) == ("a b", "0A;encoding=hex")
    assert await leg.wait_for_answer(timeout_s=0.2 if status == "no-answer" else 20) == (status, cause)
    if status == "no-answer":
        await phone.receive_message("CANCEL .*")


async def test_response_is_not_missed_while_event_loop_is_blocked(endpoint):
    def respond_busy():
        invite, source = peer.recvfrom(9000)
        peer.sendto(b"SIP/2.0 486 Busy Here" + invite[invite.index(b"\r\n") :], source)
        time.sleep(0.05)

    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.settimeout(20)
        asyncio.get_running_loop().call_soon(respond_busy)
        leg = await endpoint.stack.dial(f"sip:desk@127.0.0.1:{peer.getsockname()[1]}", "offhook")
        assert (await leg.wait_for_answer(timeout_s=5)).status == "busy" and leg.is_closed


async def test_early_media_is_discarded(endpoint):
    phone = await endpoint.create_phone()
    leg = await endpoint.stack.dial(phone.uri, "offhook")
    invite = await phone.answer_invite("183 Session Progress")
    phone.pending_audio += b"\x70" * 1600 + SILENCE * 1600
    await wait_until(lambda: not phone.pending_audio)
    phone.respond_to_invite(invite, "200 OK")
    await leg.wait_for_answer(timeout_s=20)
    endpoint.run_leg(leg)
    await wait_until(lambda: len(endpoint.audio) > 800)
    assert set(endpoint.audio) == set(SILENCE)


async def test_public_address_is_advertised_in_sdp_and_contact(stack):
    await (endpoint := Endpoint(stack)).start_stack(public_host="127.0.0.5")
    caller, leg = await endpoint.connect_call()
    messages = [caller.invite_response]
    assert await caller.send_invite() == 200
    callee = await endpoint.create_phone()
    await endpoint.stack.dial(callee.uri, "offhook")
    messages += [caller.invite_response, await callee.answer_invite()]
    port = endpoint.address.partition(":")[2]
    for message in messages:
        assert message["Contact"] == f"<sip:offhook@127.0.0.5:{port};transport=udp>"
        assert "c=IN IP4 127.0.0.5" in message.get_payload().partition("m=audio")[2]
    endpoint.run_leg(leg)
    caller.pending_audio += RAMP
    leg.send(SendAudio(RAMP))
    await wait_until(lambda: caller.sound == RAMP == endpoint.audio.replace(SILENCE, b""))


@pytest.mark.parametrize("public_host", ["pbx.example.com", "127.0.0.5:5060", "0.0.0.0", "::1"])
def test_invalid_public_address_is_rejected(public_host):
    with pytest.raises(OffhookError, match="--sip-public-address takes"):
        SipStack("127.0.0.1:5060", [], print, public_host=public_host)


async def test_host_name_is_resolved(endpoint):
    phone = await endpoint.create_phone()
    leg = await endpoint.stack.dial(phone.uri.replace("127.0.0.1", "localhost"), "sip:desk@example.com")
    assert (await phone.answer_invite())["From"].startswith("<sip:desk@example.com>")
    assert (await leg.wait_for_answer(timeout_s=20)).status == "answered"


async def test_unsupported_uris_are_rejected(endpoint):
    phone = await endpoint.create_phone()
    secure = phone.uri.replace("sip:", "sips:")
    for to, from_ in [(f"{phone.uri};region=ie1", "a"), (secure, "a"), (phone.uri, secure), (phone.uri, "a>;tag=1")]:
        with pytest.raises(InvalidFieldError):
            await endpoint.stack.dial(to, from_)
    assert not phone.messages


async def test_invalid_listen_address_error_names_cause():
    for listen in ("5060", "localhost:5060", "127.0.0.1:0", "::1:5060"):
        with pytest.raises(OffhookError, match="--sip-listen takes"):
            SipStack(listen, [], print)
    with pytest.raises(OffhookError, match=r"--sip-peers takes.*pbx"):
        SipStack("127.0.0.1:5060", ["pbx"], print)
    with pytest.raises(OffhookError, match="Cannot assign requested address"):
        async with SipStack(f"127.0.0.9:{find_free_port()}", [], print):
            pass
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", port := find_free_port()))
        with pytest.raises(OffhookError, match=f"SIP on 127.0.0.1:{port}: Address already in use"):
            async with SipStack(f"127.0.0.1:{port}", [], print):
                pass


async def test_softphone_stays_until_transfer_is_answered(endpoint):
    def transfer_to(phone):
        return leg.transfer(SipUri.parse("to", phone.uri), timeout_s=20)

    busy = await endpoint.create_phone()
    free = await endpoint.create_phone()
    async with run_process(
        sys.executable, softphone.__file__, find_free_port(), f"sip:agent@{endpoint.address}"
    ) as finished:
        leg = await endpoint.legs.get()
        assert await leg.answer()
        outcome, _ = await asyncio.gather(transfer_to(busy), busy.answer_invite("486 Busy Here"))
        assert outcome.status == "busy" and not leg.is_closed
        outcome, _ = await asyncio.gather(transfer_to(free), free.answer_invite())
        assert outcome.status == "answered" and leg.is_closed
        status, output = await finished
    assert status == 0 and free.uri in output


async def test_audio_is_accepted_only_from_peers_and_the_sdp_address(endpoint):
    phone, leg = await endpoint.connect_call()
    endpoint.run_leg(leg)
    await phone.move_media("127.0.0.2")
    phone.pending_audio += b"\x70" * 800
    phone.send_dtmf("1")
    await wait_until(lambda: not phone.pending_audio)
    assert await phone.send_invite(media_host="127.0.0.2") == 200
    await asyncio.sleep(0.1)
    phone.pending_audio += RAMP
    phone.send_dtmf("2")
    await wait_until(lambda: RAMP[:100] in endpoint.audio and DtmfReceived("2") in endpoint.events)
    assert b"\x70" not in endpoint.audio and DtmfReceived("1") not in endpoint.events
