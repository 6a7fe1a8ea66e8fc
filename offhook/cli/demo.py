"""`offhook demo`."""

import asyncio
import tempfile
from pathlib import Path

import aiohttp
import numpy as np

from offhook.cli.call import format_turn
from offhook.codecs import mulaw
from offhook.codecs.files import open_audio_writer, read_audio, select_container
from offhook.credentials import Secrets, generate_api_key
from offhook.errors import OffhookError
from offhook.gateway.calls.state import CallRecord
from offhook.loadtest.call import FRAME_S
from offhook.loadtest.calls.utterances import get_recording_path
from offhook.loadtest.carrier import SimulatedCall
from offhook.node import run_node
from offhook.settings import CallSettings, Settings

INTERRUPTION = "Can I ask you a question?"
BARGE_IN_AFTER_S = 4.0


async def run_demo(call_settings: CallSettings, output: Path) -> None:
    select_container(output)
    if call_settings.greeting is not None and not call_settings.greeting.strip():
        raise OffhookError("The demo needs a greeting for its caller to interrupt.")
    interruption = mulaw.encode(read_audio(get_recording_path(INTERRUPTION), mulaw.SAMPLE_RATE))
    secrets = Secrets(generate_api_key())
    print("Starting a gateway...", flush=True)
    with tempfile.TemporaryDirectory() as data_dir:
        settings = Settings(**vars(call_settings), port=0, data_dir=Path(data_dir))
        async with run_node(settings, secrets) as node, aiohttp.ClientSession() as http:
            print(f"Calling {node.url}\n", flush=True)
            async with SimulatedCall(http, node.url, secrets.api_key) as call:
                try:
                    await _run_conversation(call, interruption)
                except TimeoutError as error:
                    raise OffhookError("The agent stayed silent. This model may be too slow here.") from error
            record = await node.store.get_record(call.id)
    assert record
    _print_turns(record)
    with open_audio_writer(output, mulaw.SAMPLE_RATE, stereo=True) as write:
        write(np.stack([mulaw.decode(call.sent_audio), mulaw.decode(call.played_audio)], axis=1))
    print(f"\nSaved {output}: the caller is on the left, and the agent on the right.")


async def _run_conversation(call: SimulatedCall, interruption: bytes) -> None:
    _print_event(await call.wait_for("playing"), "The agent starts its greeting.")
    await asyncio.sleep(BARGE_IN_AFTER_S)
    barge_in_s = call.send_audio(interruption)
    _print_event(barge_in_s, f"The caller cuts in: {INTERRUPTION!r}")
    try:
        cleared_s = await call.wait_for("clear", after=barge_in_s, timeout_s=len(interruption) / mulaw.SAMPLE_RATE)
        _print_event(cleared_s, f"Barge-in: the agent stops, {1000 * (cleared_s - barge_in_s):.0f} ms later.")
        await asyncio.sleep(FRAME_S)  # Skip the last frame of the interrupted greeting.
    except TimeoutError:
        _print_event(call.now, "No barge-in: nothing was playing, or no speech was detected. Is this machine busy?")
    replied_s = await call.wait_for("playing", after=call.now)
    _print_event(replied_s, "The agent answers.")
    await call.wait_for_reply_end()
    _print_event(call.now, "The caller presses #.")
    await call.send_dtmf("#")
    _print_event(await call.wait_for("playing", after=call.now), "The agent says goodbye.")
    _print_event(await call.wait_for("closed"), "The agent hangs up.")


def _print_turns(record: CallRecord) -> None:
    print(f"\nThe call's record ({record.status}, voice {record.voice}):")
    for turn in record.turns:
        print(format_turn(turn))


def _print_event(at_s: float, description: str) -> None:
    print(f"{at_s:7.2f} s  {description}", flush=True)
