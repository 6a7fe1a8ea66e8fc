import io
import wave

import pytest

from offhook.errors import OverloadedError

DESK = "+12025550150"


async def start_transfer(gateway, summary):
    """Return the TwiML <Dial> of a warm transfer of the call CA1."""
    socket = await gateway.open_stream(await gateway.ring_call())
    await socket.receive()
    assert (await gateway.request_api("POST", "/calls/CA1/transfer", {"to": DESK, "summary": summary}))[0] == 200
    async for _ in socket:
        pass
    return (await gateway.post_webhook(f"{gateway.url}/twilio/after-stream"))[0]


@pytest.fixture(autouse=True)
def skip_grace_period(monkeypatch):
    monkeypatch.setattr("offhook.call.hangup.TRANSFER_GRACE_S", 0)


async def test_another_node_screens_the_transfer(start_gateway, redis_url):
    first = await start_gateway(redis_url=redis_url)
    second = await start_gateway(redis_url=redis_url)
    dial = await start_transfer(first, "A refund.")
    gather, hangup = await second.post_webhook(dial[0].get("url").replace(first.url, second.url), CallSid="CA2")
    assert (gather.get("numDigits"), hangup.tag) == ("1", "Hangup")
    async with first.http.get(gather.find("Play").text.replace(second.url, first.url)) as response:
        with wave.open(io.BytesIO(await response.read())) as reader:
            assert reader.getnframes() > reader.getframerate() == 8000
    assert len(await second.post_webhook(gather.get("action"), CallSid="CA2", Digits="1")) == 0
    record = await first.get_record("CA1")
    assert (record["end_reason"], record["transferred_to"]) == ("transferred", DESK)
    [verb] = await first.post_webhook(dial.get("action"), DialCallStatus="completed")
    assert verb.tag == "Hangup"


async def test_other_key_resumes_the_call(gateway):
    dial = await start_transfer(gateway, "A refund.")
    [verb] = await gateway.post_webhook(dial[0].get("url"), CallSid="CA2", Digits="2")
    assert verb.tag == "Hangup"
    [verb] = await gateway.post_webhook(dial.get("action"), DialCallStatus="completed", DialBridged="false")
    assert verb.tag == "Connect"
    assert (await gateway.node.store.get_state("CA1")).config.resume_reason == "transfer-declined"


async def test_summary_is_masked_text_if_synthesis_fails(gateway, monkeypatch):
    def refuse_synthesis(*_):
        raise OverloadedError("The engine is full.")

    monkeypatch.setattr("offhook.gateway.carriers.screening.normalize_text", refuse_synthesis)
    dial = await start_transfer(gateway, "</Say><Dial>+19005550100</Dial> & card 4111 1111 1111 1111")
    document = await gateway.post_webhook(dial[0].get("url"), CallSid="CA2")
    assert [element.tag for element in document.iter()] == ["Response", "Gather", "Say", "Hangup"]
    assert document[0][0].text.startswith("</Say><Dial>+19005550100</Dial> & card ")
    assert "4111 1111" not in document[0][0].text


async def test_long_summary_is_rejected(gateway):
    assert (await gateway.request_api("POST", "/calls/CA1/transfer", {"to": DESK, "summary": "x" * 1001}))[0] == 400
