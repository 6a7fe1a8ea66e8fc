"""--llm-url, against a chat server on loopback."""

import asyncio
import json
import random
from unittest.mock import ANY

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from offhook.call.actions import CancelSpeculation, Interrupt, Prompt, ReplyPlayed, SpeculativePrompt
from offhook.call.announcements import get_announcements
from offhook.call.events import DtmfReceived, EndCall, Say
from offhook.errors import OffhookError
from offhook.gateway.agents.llm import agent as llm_agent
from offhook.gateway.agents.llm import model
from offhook.gateway.agents.llm.chat_client import ChatClient
from offhook.gateway.agents.llm.prompts import MAX_PROMPT_CHARS, build_system_message
from offhook.gateway.agents.named.loader import load_agents
from offhook.gateway.calls.session_config import DialRequest
from offhook.settings import Settings
from tests.support.fake_app_agents import get_llm_settings
from tests.support.fake_app_chat import DISCONNECT, STALL, build_chunk, serve_completions
from tests.support.gateway import wait_until

PLEASE_REPEAT = get_announcements("English").please_repeat
WARM_UP_MESSAGE = build_system_message("Be brief.")


def get_contents(request):
    return [message["content"] for message in request["messages"][1:]]


async def test_llm_agent_warms_up_greets_streams_and_hangs_up(start_gateway, app, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFHOOK_LLM_API_KEY", "sesame")
    (prompt := tmp_path / "prompt.txt").write_text("\ufeffYou sell hats.\n")
    requests = serve_completions(
        app, ["<thi", "nk>Hm.</think>", "We are ", "closed [today]. ", "Bye. [HA", "NG UP", "] More."]
    )
    gateway = await start_gateway(llm_model="small", llm_extra='{"top_k": 1}', prompt=prompt, **get_llm_settings(app))
    await wait_until(lambda: requests)
    async with gateway.create_call() as call:
        await call.wait_for("closed")
    record = await gateway.get_record(call.id)
    warm_up, request = requests
    assert (record["end_reason"], record["turns"][0]["heard"]) == ("agent_hung_up", "We are closed [today]. Bye. ")
    assert (request["model"], request["stream"], request["key"]) == ("small", True, "Bearer sesame")
    assert request["messages"][0]["content"].startswith("You sell hats.\n\nYou are on a phone call")
    assert request["top_k"] == 1 and warm_up["tools"] == request["tools"]
    assert request["messages"][0]["content"].startswith(warm_up["messages"][0]["content"])


async def test_history_contains_only_played_text(start_agent, app):
    requests = serve_completions(app, ["We open at nine ", "and close", STALL], ["Never heard.", STALL], ["Sure."])
    harness = start_agent("Hello.")
    for actions, expected_text in (
        ([ReplyPlayed("Hello."), Prompt("When?")], "We open at nine "),
        ([Interrupt("We open", 500), Prompt("Wait.")], "Never heard."),
        ([ReplyPlayed("One moment.", is_from_agent=False), Prompt("Sunday?")], "Sure."),
    ):
        for action in actions:
            harness.agent.handle_action(action)
        await wait_until(lambda text=expected_text: Say(text, last=False) in harness.events)
    history = [(message["role"], message["content"]) for message in requests[-1]["messages"][2:]]
    assert history == [("assistant", "Hello."), ("user", "When?"), ("assistant", "We open"), ("user", "Wait. Sunday?")]
    assert harness.events.count(Say("")) >= 2, "a cancelled reply is closed"


@pytest.mark.parametrize("heard", ["", "At nine."])
async def test_recovered_call_restores_history_and_answers_pending_turn(start_agent, app, heard):
    requests = serve_completions(app, ["At nine."])
    turns = [{"role": "caller", "text": "When?"}, {"role": "agent", "text": "At nine.", "heard": heard}]
    harness = start_agent("Hello.", turns=turns, resume_reason="recovered")
    if heard:
        harness.agent.handle_action(Prompt("Sure?"))
    await wait_until(lambda: requests)
    assert get_contents(requests[0]) == (["Hello? When?", heard, "Sure?"] if heard else ["Hello? When?"])


@pytest.mark.parametrize("resume_reason", [None, "recovered"])
async def test_model_is_told_why_it_placed_the_call(start_agent, app, resume_reason):
    requests = serve_completions(app, ["Yes."])
    greeting = 'This is the "Oak" clinic,\nabout your visit.'
    dial_request = DialRequest(to="+12025550142", from_="+12025550100", greeting=greeting, parameters={"day": "Friday"})
    harness = start_agent(dial_request=dial_request, resume_reason=resume_reason)
    harness.agent.handle_action(Interrupt("This", 200))
    harness.agent.handle_action(Prompt("Hello?"))
    await wait_until(lambda: requests)
    instructions, _, details = requests[0]["messages"][0]["content"].rpartition("\n")
    assert "You placed this call." in instructions
    expected = {
        "from": "+12025550142",
        "to": "+12025550100",
        "opening_words": greeting,
        "parameters": {"day": "Friday"},
    }
    assert json.loads(details) == expected | {"now": ANY}


async def test_keys_get_one_reply_after_pound_or_timeout(start_agent, app, monkeypatch):
    requests = serve_completions(app, ["Thanks."])
    harness = start_agent()
    assert llm_agent.INTER_DIGIT_TIMEOUT_S > 2, "callers leave 1.8 s between keys"
    for keys, timeout_s in (("12#", 3600), ("3", 0.01)):
        monkeypatch.setattr(llm_agent, "INTER_DIGIT_TIMEOUT_S", timeout_s)
        for key in keys:
            harness.agent.handle_action(DtmfReceived(key))
            await asyncio.sleep(0.02)
        harness.agent.handle_action(ReplyPlayed(await harness.receive_reply()))
    assert [get_contents(request)[-1] for request in requests] == [
        "Hello? I pressed 1. I pressed 2. I pressed #.",
        "I pressed 3.",
    ]


USABLE_RESPONSES = {
    "empty events": [b"data:\n\nevent: x\n", {"choices": None}, {"choices": [{"delta": None}]}, "Yes."],
    "no space": [b'data:{"choices": [{"delta": {"content": "Yes."}}]}\r\n\r\n'],
    "refusal": [{"choices": [{"delta": {"content": None, "refusal": "Yes."}}]}],
    "parts": [
        build_chunk([{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "reasoning", "text": "Hm."}]),
        build_chunk([{"type": "text", "text": "Y"}, "e"]),
        build_chunk({"type": "text", "text": "s."}),
    ],
    "reasoning field": [{"choices": [{"delta": {"reasoning_content": "Hm."}}]}, "Yes."],
    "malformed events": [
        "Ye",
        b"data: ping\n\ndata: {\n\ndata: []\n\n",
        {"choices": 1},
        build_chunk(7),
        b'data: {"error": ' + b"[" * 50_000 + b"\n",
        b'data: {"choices": [{"delta": {"content": "\xff"}}]}\n',
        "s.",
    ],
    "second choice": [build_chunk("No.", index=1), "Yes."],
    "dropped when complete": [build_chunk("Yes.", finish_reason="stop"), DISCONNECT],
    "not streamed": lambda _: web.Response(text=json.dumps({"choices": [{"message": {"content": "Yes."}}]}, indent=1)),
}
UNUSABLE_RESPONSES = {
    "empty": ([], "empty"),
    "whitespace": (["\n", " "], "empty"),
    "only markup": (["<think>Hm.</think>", "*nods*"], "no words"),
    "only a tool call": ([{"choices": [{"delta": {"tool_calls": [{"index": 0}]}}]}], "empty"),
    "error event": ([{"error": "No."}], "an error"),
    "error field": ([b'error: {"message": "No."}\n\n'], "an error"),
    "rate limit": (429, "HTTP 429"),
    "unavailable": (503, "HTTP 503"),
    "bad request": (400, "HTTP 400"),
    "dropped": (DISCONNECT, "ServerDisconnectedError"),
    "long line": ([b"data: " + b"x" * 2**21], "LineTooLong"),
    "endless": ([(b": " + b"x" * 50_000 + b"\n") * 100], "over 4 MiB"),
}


@pytest.mark.parametrize("name", USABLE_RESPONSES)
async def test_response_variants_are_spoken(start_agent, app, name):
    requests = serve_completions(app, USABLE_RESPONSES[name])
    assert await start_agent().ask() == "Yes." and len(requests) == 1


@pytest.mark.parametrize("name", UNUSABLE_RESPONSES)
async def test_failure_is_retried_then_repeated_then_fatal(start_agent, app, name):
    response, cause = UNUSABLE_RESPONSES[name]
    serve_completions(app, response, response, ["Yes."], response)
    harness = start_agent()
    assert [await harness.ask() for _ in range(3)] == ["Yes.", PLEASE_REPEAT, PLEASE_REPEAT]
    assert cause in await harness.ask() and EndCall() not in harness.events


async def test_rejected_api_key_fails_at_once(start_agent, app):
    requests = serve_completions(app, 403)
    assert await start_agent().ask() == "The chat server failed: HTTP 403" and len(requests) == 1


@pytest.mark.parametrize("interruption", [DISCONNECT, STALL, {"error": "No."}])
async def test_broken_stream_is_not_spoken_twice(start_agent, app, monkeypatch, interruption):
    monkeypatch.setattr(model, "TOKEN_TIMEOUT_S", 0.2)
    requests = serve_completions(app, ["We open at ", interruption])
    harness = start_agent()
    assert [await harness.ask(), await harness.receive_reply()] == ["We open at ", PLEASE_REPEAT]
    assert len(requests) == 1


async def test_first_word_has_its_own_timeout(start_agent, app, monkeypatch):
    monkeypatch.setattr(model, "TOKEN_TIMEOUT_S", 0.1)
    serve_completions(app, [0.3, build_chunk("Yes. [HANG UP]")], [STALL])
    assert await start_agent().ask() == "Yes. "
    monkeypatch.setattr(model, "FIRST_WORD_TIMEOUT_S", 0.05)
    assert await start_agent().ask() == PLEASE_REPEAT


async def test_endless_reply_is_truncated(start_agent, app):
    serve_completions(app, ["Again. " * 1000] * 20)
    assert len(await start_agent().ask()) == 21_000


@pytest.mark.parametrize(("response", "expected"), [(503, "Hola."), (["[HANG UP]"], "Adiós.")])
async def test_stock_replies_use_the_call_language(start_agent, app, response, expected):
    serve_completions(app, response)
    assert await start_agent(greeting=None, language="Spanish").receive_reply() == expected


def build_error(status, **body):
    return lambda: web.json_response(body, status=status)


OVERFLOW_RESPONSES = {
    "OpenAI": build_error(400, error={"code": "context_length_exceeded"}),
    "vLLM": build_error(400, object="error", message="This model's maximum context length is 256 tokens."),
    "vLLM in stream": lambda: [{"object": "error", "message": "The prompt is longer than the maximum model length."}],
    "llama.cpp": build_error(400, error={"type": "exceed_context_size_error"}),
    "llama.cpp in stream": lambda: [b'error: {"message": "the request exceeds the available context size"}\n\n'],
    "Ollama": build_error(500, error="the input length exceeds the context length"),
    "unknown wording": build_error(422, detail="?"),
    "no room to reply": lambda: [build_chunk("", finish_reason="length")],
}


@pytest.mark.parametrize("name", OVERFLOW_RESPONSES)
async def test_context_overflow_trims_history(start_agent, app, name):
    def respond(request):
        return OVERFLOW_RESPONSES[name]() if len("".join(get_contents(request))) > 500 else ["Yes."]

    requests = serve_completions(app, respond)
    turns = [{"role": role, "text": "Word. " * 15, "heard": "Word. " * 15} for role in ["caller", "agent"] * 50]
    harness = start_agent(turns=turns)
    assert await harness.ask("When?") == "Yes."
    roles = [message["role"] for message in requests[-1]["messages"]]
    assert roles[:3] == ["system", "user", "assistant"] and get_contents(requests[-1])[-1] == "When?"
    request_count = len(requests)
    assert await harness.ask("Why?") == "Yes." and len(requests) == request_count + 1
    assert await harness.ask("Word. " * 500 + "Where?") == "Yes." and get_contents(requests[-1])[-1].endswith("Where?")


async def test_warm_up_detects_reasoning_without_opening_tag(start_agent, chat_model, app):
    serve_completions(app, ["The user ", "greets me.", "</think>", "Yes."])
    await chat_model.warm_up(WARM_UP_MESSAGE)
    assert await start_agent().ask() == "Yes."


async def test_warm_up_waits_for_a_server_that_is_starting(chat_model, app, monkeypatch):
    monkeypatch.setattr(model, "WARM_UP_RETRY_DELAY_S", 0)
    requests = serve_completions(app, DISCONNECT, 503, ["Yes."])
    await chat_model.warm_up(WARM_UP_MESSAGE)
    assert len(requests) == 3


async def test_warm_up_logs_server_error_without_api_key(chat_model, app):
    serve_completions(app, web.Response(status=400, text="Unknown field top_q for sesame"))
    with capture_logs() as logs:
        await chat_model.warm_up(WARM_UP_MESSAGE)
    assert [entry["cause"] for entry in logs] == ["HTTP 400 Unknown field top_q for"]


async def test_every_turn_gets_a_reply_under_random_faults(start_agent, app):
    """At most two consecutive turns meet only faults."""
    rng = random.Random(0)
    faults = [response for name, (response, _) in UNUSABLE_RESPONSES.items() if name not in ("long line", "endless")]
    harness = start_agent()
    for index in range(45):
        choices = [*USABLE_RESPONSES.values(), [0.01, "Yes."], *(faults * 3 if index % 3 else [])]
        serve_completions(app, *(rng.choice(choices) for _ in range(3)))
        if rng.random() < 0.3:
            harness.agent.handle_action(rng.choice([Prompt("Hm."), DtmfReceived("1"), Interrupt("Ye", 100)]))
        assert await harness.ask() in ("Yes.", PLEASE_REPEAT)


@pytest.mark.parametrize("size", [0, MAX_PROMPT_CHARS + 1])
def test_empty_or_oversized_prompt_is_rejected(size, tmp_path):
    (prompt := tmp_path / "prompt.txt").write_text("x" * size)
    with pytest.raises(OffhookError, match="--prompt"):
        load_agents(Settings(llm_url="http://127.0.0.1", prompt=prompt))


@pytest.mark.parametrize("extra_json", ["[]", "{top_k: 1}", '{"stream": false}', '{"messages": []}'])
def test_invalid_extra_fields_are_rejected(extra_json):
    with pytest.raises(OffhookError, match="--llm-extra"):
        ChatClient.from_base_url("http://127.0.0.1", None, "", extra_json)


async def test_speculative_reply_has_no_effect_until_confirmed(start_agent, app):
    requests = serve_completions(app, ["Bye. [HANG UP]"], ["Goodbye. [HANG UP]"])
    harness = start_agent()
    harness.agent.handle_action(SpeculativePrompt(1, "That is all"))
    assert await harness.receive_reply() == "Bye. "
    harness.agent.handle_action(CancelSpeculation())
    harness.agent.handle_action(SpeculativePrompt(2, "That is all, thanks."))
    assert await harness.receive_reply() == "Goodbye. "
    assert {event.speculation_id for event in harness.events[1:]} == {1, 2}
    harness.agent.handle_action(Prompt("That is all, thanks."))
    await wait_until(lambda: EndCall() in harness.events)
    assert [get_contents(request) for request in requests] == [["Hello? That is all"], ["Hello? That is all, thanks."]]


@pytest.mark.parametrize(
    "refusal", [(400, "gemma does not support tools"), (500, "tools param requires --jinja"), (422, "")]
)
async def test_server_that_refuses_tools_still_hangs_up(start_agent, app, refusal):
    status, text = refusal
    requests = serve_completions(
        app, lambda request: web.Response(status=status, text=text) if "tools" in request else ["Bye. [HANG UP]"]
    )
    for harness in (start_agent(), start_agent()):
        assert await harness.ask() == "Bye. " and EndCall() in harness.events
    assert ["tools" in request for request in requests] == [True, False, False]
