"""Spoken conversations: Piper speaks both sides, and Whisper hears the caller."""

import asyncio
import socket
from contextlib import asynccontextmanager

import numpy as np
import uvicorn

from benchmarks.caller_voice import synthesize_caller_speech
from offhook.codecs import mulaw
from offhook.synthesis import Voice
from tests.support.gateway import AUTH_TOKEN, wait_until

ANSWER = "We open early in the morning every day, and we stay open until very late in the evening on Fridays."


@asynccontextmanager
async def run_agent_connect(monkeypatch):
    """Run Twilio's agent framework. Yield its webhook URL and the list that collects what it receives."""
    monkeypatch.setenv("TAC_ANALYTICS_DISABLED", "true")
    from tac import TAC, TACConfig
    from tac.channels.voice import VoiceChannel
    from tac.server import TACFastAPIServer

    listener_socket = socket.create_server(("127.0.0.1", 0))
    received = []
    domain = f"127.0.0.1:{listener_socket.getsockname()[1]}"
    account = {"account_sid": "AC" + "0" * 32, "auth_token": AUTH_TOKEN, "api_key": "SK1", "api_secret": "secret"}
    framework = TAC(TACConfig(**account, phone_number="+12025550100", voice_public_domain=domain))

    async def handle_message(message, *_):
        received.append(message)
        return ANSWER if len(received) == 1 else "You are welcome."

    framework.on_message_ready(handle_message)
    framework.on_interrupt(lambda _, interrupt: received.append(interrupt))
    app = TACFastAPIServer(tac=framework, voice_channel=VoiceChannel(framework)).app
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    server_task = asyncio.create_task(server.serve([listener_socket]))
    await wait_until(lambda: server.started)
    try:
        yield f"http://{domain}/twiml", received
    finally:
        server.should_exit = True
        await server_task


async def test_conversation_with_twilio_agent_connect(start_gateway, listener, monkeypatch):
    lines = await synthesize_caller_speech(["What time do you open?", "Thank you very much."], Voice(temperature=0))
    question, thanks = map(mulaw.encode, lines)
    async with run_agent_connect(monkeypatch) as (url, received):
        gateway = await start_gateway(model="piper", stt="openai/whisper-base", twiml_url=url)
        async with gateway.create_call() as call:
            await call.wait_for("playing")
            await call.wait_for_reply_end()
            answered = await call.wait_for("playing", after=call.send_audio(question))
            await asyncio.sleep(1)
            cleared = await call.wait_for("clear", after=call.send_audio(thanks))
            await call.wait_for("quiet", after=await call.wait_for("playing", after=cleared))
        await gateway.wait_until_idle()

    asked, interrupt, thanked = received
    assert "time do you open" in asked.lower() and "thank you" in thanked.lower()
    assert (played_text := interrupt.utterance_until_interrupt).startswith("We open") and ANSWER.startswith(played_text)
    heard = listener.transcribe(bytes(call.played_audio[round(answered * 8000) :])).lower()
    assert "we open" in heard and "welcome" in heard and "friday" not in heard
    turns = (await gateway.get_record(call.id))["turns"]
    assert [turn["role"] for turn in turns] == ["agent", "caller", "agent", "caller", "agent"]
    for turn in turns[2::2]:
        assert list(turn["delay_ms"]) == ["end_of_speech", "transcription", "agent", "synthesis"]
        assert min(turn["delay_ms"].values()) >= 0 and sum(turn["delay_ms"].values()) >= 400


async def test_echo_does_not_barge_in_but_speech_does(start_gateway, callers_line):
    gateway = await start_gateway(model="piper", stt="openai/whisper-base", greeting=f"{ANSWER} {ANSWER}")
    speech = np.pad(mulaw.decode(callers_line), (4 * 8000, 60 * 8000))

    async def simulate_echo(call):
        call.send_audio(mulaw.SILENCE * 1440)  # The echo is 180 ms late, and 18 dB down.
        echoed = 0
        while True:
            await asyncio.sleep(0.01)
            heard = mulaw.decode(call.played_audio[echoed:])
            call.send_audio(mulaw.encode(heard / 8 + speech[echoed : echoed + len(heard)]))
            echoed += len(heard)

    async with gateway.create_call() as call:
        echo_task = asyncio.create_task(simulate_echo(call))
        cleared = await call.wait_for("clear")
        await call.wait_for("playing", after=cleared)
        await asyncio.sleep(2)
        echo_task.cancel()
    await gateway.wait_until_idle()
    greeting, question, answer = (await gateway.get_record(call.id))["turns"]
    assert (
        cleared > 4
        and len(call.get_event_times("clear")) == 1
        and greeting["false_alarms"] == answer["false_alarms"] == 0
    )
    assert "question" in question["text"] and question["text"] in answer["text"]
