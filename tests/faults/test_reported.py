"""Faults that users of other voice gateways have met, where the test of one part would not show them."""

import base64
import time

import numpy as np
import pytest

from offhook.call.actions import CancelSynthesis, SendAudio, WriteText
from offhook.call.announcements import ENGLISH
from offhook.call.events import AudioSynthesized, ReplyOptions, Say
from offhook.codecs import mulaw
from offhook.engine.backend import Chunk
from offhook.engine.backends.tone import ToneBackend, ToneGeneration
from offhook.synthesis import Voice
from tests.support.call_harness import AUDIO, TEXT, CallHarness
from tests.support.signals import generate_noise


@pytest.mark.parametrize(("rate", "stall_s"), [(8000, 0), (24000, 0.3)], ids=["a partial frame", "a stall in a word"])
async def test_all_samples_are_sent_in_whole_frames_before_last_mark(start_gateway, monkeypatch, rate, stall_s):
    pcm = generate_noise(8070 * rate // 8000)
    pieces = np.split(pcm, [1001, 1138, 4321])

    def next_piece(_):
        time.sleep(stall_s * (len(pieces) == 2))
        return Chunk(pieces.pop(0), last=not pieces)

    monkeypatch.setattr(ToneBackend, "sample_rate", rate)
    monkeypatch.setattr(ToneGeneration, "generate_chunk", next_piece)
    gateway = await start_gateway(greeting="Hello.")
    socket, audio, marked = await gateway.open_stream(await gateway.ring_call()), b"", 0
    while marked < len(pcm) * 8000 // rate:
        message = await socket.receive_json(timeout=20)
        if message["event"] == "mark":
            marked = len(audio)
        else:
            audio += base64.b64decode(message["media"]["payload"])
    await socket.close()
    await gateway.wait_until_idle()
    assert audio == mulaw.PhoneEncoder.encode_whole(pcm, rate)
    assert len(audio) == 51 * 160 and audio.endswith(b"\xff" * 90)


def test_audio_of_cancelled_reply_is_not_sent():
    call = CallHarness()
    call.send_event(Say(TEXT))
    call.make_sound("Hello?", then_s=0.3)
    assert call.get_actions(CancelSynthesis)
    call.advance_time(0.2)
    call.synthesize_reply()
    call.play_reply(Say("Yes?"))
    call.advance_time(7)
    assert b"".join(play.mulaw for play in call.get_actions(SendAudio)) == AUDIO, "only the second reply's"


def test_cough_at_reply_start_keeps_reply_and_idle_timer():
    call = CallHarness(idle_s=10)
    call.play_reply()
    call.make_sound(seconds=0.15)
    call.advance_time(7)
    assert call.played_audio == AUDIO and call.written_text != ENGLISH.still_there
    call.advance_time(10)
    assert call.written_text == ENGLISH.still_there


def test_chinese_is_spoken_before_last_token_without_lone_bracket():
    call = CallHarness()
    options = ReplyOptions(voice=Voice(language="Chinese"))
    for token in ("您好", "。", "订单已发货！"):
        call.send_event(Say(token, False, options))
    call.advance_time(0.5)
    assert call.written_text == "您好。订单已发货！" and call.get_actions(WriteText)[-1].flush
    call.send_event(AudioSynthesized(call.reply_index, AUDIO, len(call.written_text)))
    call.advance_time(2.5)
    call.send_event(Say("」", True, options))
    assert call.played_audio and call.written_text == "您好。订单已发货！"
