"""Names that users and other nodes depend on. Most derive from a Python identifier, so a rename would change them."""

import asyncio
import json
import os
import sys
import time
from importlib.util import find_spec

import msgspec
import pytest

from benchmarks.faults.scenarios import SCENARIOS
from offhook.call.events import EndReason
from offhook.cli.commands import app as cli
from offhook.gateway.agents.relay import messages as relay_messages
from offhook.gateway.carriers.twilio import messages as media_messages
from tests.compatibility.loader import load_fixture, restore_call
from tests.support.gateway import API_KEY

FLAGS = load_fixture("flags")
END_REASONS = """
    caller_hung_up agent_hung_up operator_hung_up transferred not_connected caller_silent time_limit connection_lost
    agent_failed hearing_failed engine_failed engine_interrupted store_failed gateway_failed gateway_full
    gateway_not_ready gateway_stopped abandoned
"""
METRICS = """
    calls max_calls unsaved_calls queue_depth batch_size gpu_memory_bytes characters_total cancellations_total
    refusals_total runaways_total underruns_total calls_recovered_total event_failures_total barge_in_seconds_count
    first_audio_seconds_count{source="call"} first_audio_seconds_count{source="api"}
    chunk_slack_seconds_count{source="call"} chunk_slack_seconds_count{source="api"}
"""
FAULT_SCENARIOS = """
    agent transcriber redis-restart redis-outage bad-text engine-step deaf-socket dropped node-killed engine-broken
    lone-killed leaks
"""
EXECUTABLE_MODULES = """
    offhook.__main__ offhook.engine.verify.__main__ benchmarks.engine.__main__
    benchmarks.faults.__main__ benchmarks.gateway benchmarks.calls_list benchmarks.hearing
    benchmarks.speech benchmarks.text benchmarks.voices
"""
EMPTY_RESPONSE = {"type": "_Answer", "interlude": None, "error": None, "field_at_fault": None, "is_overloaded": False}


def get_arguments(command):
    subcommand = cli
    for word in command.split():
        subcommand = subcommand[word]
    return subcommand.assemble_argument_collection()


def get_configured_flags(command):
    """Return the flags of `command` that get a value from the environment or from offhook.toml."""
    arguments = get_arguments(command)
    for source in cli.config:
        source(cli, tuple(command.split()), arguments)
    return {name for argument in arguments if argument.tokens for name in argument.names}


def filter_positive_flags(flags):
    return {flag for flag in flags if flag.startswith("--") and not flag.startswith(("--no-", "--empty-"))}


@pytest.mark.parametrize("command", FLAGS)
def test_commands_flags_and_environment_variables(command, monkeypatch):
    assert {name for argument in get_arguments(command) for name in argument.names} >= set(FLAGS[command])
    flags = filter_positive_flags(FLAGS[command])
    for flag in flags:
        monkeypatch.setenv("OFFHOOK_" + flag[2:].upper().replace("-", "_"), "1")
    assert get_configured_flags(command) >= flags


def test_config_file_keys(tmp_path, monkeypatch):
    flags = filter_positive_flags(FLAGS["serve"])
    (tmp_path / "offhook.toml").write_text("".join(f'{flag[2:]} = "1"\n' for flag in flags))
    monkeypatch.chdir(tmp_path)
    assert get_configured_flags("serve") >= flags


def test_executable_modules_and_fault_scenarios():
    assert [module for module in EXECUTABLE_MODULES.split() if not find_spec(module)] == []
    assert SCENARIOS.keys() >= set(FAULT_SCENARIOS.split())


def test_end_reasons():
    assert {reason.value for reason in EndReason} >= set(END_REASONS.split())


async def test_metrics_and_tuning_parameters(gateway):
    endings = {f'calls_ended_total{{reason="{reason}"}}' for reason in END_REASONS.split()}
    assert (await gateway.get_metrics()).keys() >= {*METRICS.split(), *endings}
    _, tuning = await gateway.get_json("/v1/tuning")
    assert tuning.keys() >= {"first_chunk_ms", "max_chunk_ms", "max_batch", "priority"}


@pytest.mark.parametrize(
    ("kind", "flags"),
    [("speech", "--seconds 0.3 --rps 20 --sweep max-batch=1,2"), ("calls", "--seconds 1 --calls 1")],
)
async def test_load_tests_report_fields(gateway, tmp_path, kind, flags):
    path = tmp_path / "report.json"
    command = ["-m", "offhook", "loadtest", kind, gateway.url, *flags.split(), "--transcribe", "0", "--json", path]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, env=os.environ | {"OFFHOOK_API_KEY": API_KEY}
    )
    await process.wait()
    report = json.loads(path.read_text())
    expected = load_fixture(f"loadtest_{kind}")
    assert report.keys() >= expected.keys() and report["options"].keys() >= expected["options"].keys()


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        (
            relay_messages,
            {"type": "text", "token": "Hi", "last": True, "lang": "en", "interruptible": True, "preemptible": True},
        ),
        (relay_messages, {"type": "play", "source": "a.wav", "loop": 2, "interruptible": True, "preemptible": True}),
        (relay_messages, {"type": "sendDigits", "digits": "1"}),
        (relay_messages, {"type": "language", "ttsLanguage": "en", "transcriptionLanguage": "fr"}),
        (relay_messages, {"type": "voice", "voice": "ryan", "instructions": "Calm.", "speed": 1.5}),
        (relay_messages, {"type": "end", "handoffData": "done"}),
        (media_messages, {"event": "connected"}),
        (
            media_messages,
            {
                "event": "start",
                "start": {
                    "streamSid": "MZ1",
                    "callSid": "CA1",
                    "customParameters": {"token": "t"},
                    "mediaFormat": {"encoding": "audio/l16", "sampleRate": 16000, "channels": 2},
                },
            },
        ),
        (media_messages, {"event": "media", "media": {"payload": "//8="}}),
        (media_messages, {"event": "dtmf", "dtmf": {"digit": "1"}}),
        (media_messages, {"event": "mark", "mark": {"name": "m"}}),
        (media_messages, {"event": "stop"}),
    ],
)
def test_socket_message_types(messages, message):
    assert json.loads(msgspec.json.encode(messages.parse_message(json.dumps(message)))) == message


async def receive_node_message(subscription):
    async for message in subscription.listen():
        if message["type"] == "message" and message["data"]:
            return json.loads(message["data"])
    return None


async def test_node_request_format(start_gateway, redis, redis_url):
    gateway = await start_gateway(redis_url=redis_url)
    fixture = await restore_call(redis, "call_live")
    call_id = fixture["response"]["id"]
    voice = {"voice": "tone", "language": "French", "instructions": "Calm.", "speed": 1.5}

    async def exchange_messages(action, **response_fields):
        """Act as the node that owns the call. Return the command that it receives, and the result of `action`."""
        task = asyncio.create_task(action)
        request = await receive_node_message(subscription)
        assert request.keys() == {"type", "id", "sender", "deadline", "call_id", "command"}
        assert (request["type"], request["call_id"]) == ("_Request", call_id)
        response = EMPTY_RESPONSE | {"id": request["id"]} | response_fields
        await redis.publish(f"offhook:node:{request['sender']}", json.dumps(response))
        return request["command"], await task

    async with redis.pubsub() as subscription:
        await subscription.subscribe("offhook:node:" + json.loads(fixture["hash"]["custody"])["node"])
        for method, path, body, name in [
            ("POST", "/say", {"text": "Hi."}, "Say"),
            ("POST", "/interrupt", {}, "Interrupt"),
            ("PATCH", "", voice, "Revoice"),
            ("POST", "/digits", {"digits": "1"}, "SendDigits"),
            ("POST", "/transfer", {"to": "+12025550199"}, "Transfer"),
            ("DELETE", "", {}, "HangUp"),
        ]:
            command, (status, _) = await exchange_messages(gateway.request_api(method, f"/calls/{call_id}{path}", body))
            assert (command, status) == ({"command": name, **body}, 200)
        webhook = gateway.post_webhook(f"{gateway.url}/twilio/after-stream?stream=s1", CallSid=call_id)
        command, document = await exchange_messages(webhook, interlude={"digits": "12", "is_over": False})
    assert command == {"command": "Recall", "caller_left": False, "stream_id": "s1"}
    assert document.find("Play").get("digits") == "12"


async def test_node_response_format(start_gateway, redis, redis_url):
    gateway = await start_gateway(redis_url=redis_url)
    async with gateway.create_call() as call, redis.pubsub() as subscription:
        await call.wait_for("playing")
        [node_id] = await redis.zrange("offhook:room", 0, -1)
        await subscription.subscribe("offhook:node:peer")
        request = {"type": "_Request", "id": "1", "sender": "peer", "deadline": time.time() + 20, "call_id": call.id}
        request["command"] = {"command": "Recall", "caller_left": False, "stream_id": "earlier"}
        await redis.publish(b"offhook:node:" + node_id, json.dumps(request))
        response = await receive_node_message(subscription)
    assert response == EMPTY_RESPONSE | {"id": "1", "interlude": {"digits": "", "is_over": True}}
