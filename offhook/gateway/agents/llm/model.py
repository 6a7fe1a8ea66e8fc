"""Generates a reply's speech and tool requests, retrying for as long as the caller has heard none of it."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
import structlog

from offhook.gateway.agents.llm.chat_client import ChatClient, ChatError
from offhook.gateway.agents.llm.messages import Message, count_user_messages, halve_messages, inline_tool_results
from offhook.gateway.agents.llm.prompts import OPENING_USER_MESSAGE
from offhook.gateway.agents.llm.speech_filter import SpeechFilter
from offhook.gateway.agents.llm.tool_requests import ToolRequestAssembler
from offhook.gateway.agents.tools.base import ToolRequest, ToolSpec
from offhook.http_client import RETRY_DELAY_S, sanitize_line

log = structlog.get_logger()

RETRY_DELAYS_S = (0, RETRY_DELAY_S)  # The first is immediate, because the usual cause is a closed idle connection.
FIRST_WORD_TIMEOUT_S = 60.0  # Includes retries, reasoning, and loading the model.
TOKEN_TIMEOUT_S = 15.0
TRAILING_REQUEST_TIMEOUT_S = 1.0  # How long a tool request may follow the marker that ends the call.
TOOL_REFUSAL_TTL_S = 300.0
WARM_UP_TIMEOUT_S = 300.0
WARM_UP_RETRY_DELAY_S = 5.0
MAX_REPLY_CHARS = 20_000  # Stops a model that repeats itself endlessly.

type SpeechCallback = Callable[[str], None]


class ChatRequest(NamedTuple):
    system: Message
    history: list[Message]
    tools: Sequence[ToolSpec] = ()
    requires_speech: bool = False
    """Whether the model must not call a tool, although the history refers to `tools`."""
    allows_silence: bool = False


class Completion(NamedTuple):
    requests_hang_up: bool
    tool_requests: Sequence[ToolRequest] = ()
    dropped_user_message_count: int = 0
    """How many of the oldest user messages did not fit in the model's context."""


class ChatModel:
    """Shared by all of a node's calls. It holds no conversation, so a request can be cancelled at any time."""

    def __init__(self, client: ChatClient, http: aiohttp.ClientSession) -> None:
        self._client = client
        self._http = http
        self._starts_in_reasoning = False
        self._has_accepted_tools = False
        self._refuses_tools_until = 0.0

    async def warm_up(self, system: Message, tools: Sequence[ToolSpec] = ()) -> None:
        """Request one completion, so that the server loads the model and caches the prompt before the first call."""
        request = ChatRequest(system, [Message("user", OPENING_USER_MESSAGE)], tools)
        try:
            async with asyncio.timeout(WARM_UP_TIMEOUT_S):
                while not await self._try_warm_up(request):
                    await asyncio.sleep(WARM_UP_RETRY_DELAY_S)
        except TimeoutError:
            log.warning(
                "the chat server's warm-up failed",
                cause=f"it was unavailable, or sent no reply, for {WARM_UP_TIMEOUT_S:g} s",
            )
        except ChatError as error:
            # This request holds no conversation, and only an authentication error is likely to quote part of the key.
            details = "" if error.is_permanent else error.server_message.replace(self._client.api_key or "\0", "")
            log.warning("the chat server's warm-up failed", cause=sanitize_line(f"{error} {details}"))

    async def generate_reply(self, request: ChatRequest, on_speech: SpeechCallback) -> Completion:
        """Pass the reply to `on_speech` as it streams. Raise ChatError if it is empty or is cut short."""
        has_spoken = False

        def forward_speech(text: str) -> None:
            nonlocal has_spoken
            has_spoken = True
            timeout.reschedule(asyncio.get_running_loop().time() + TOKEN_TIMEOUT_S)
            on_speech(text)

        history = request.history
        retry_delays_s = list(RETRY_DELAYS_S)
        try:
            async with asyncio.timeout(FIRST_WORD_TIMEOUT_S) as timeout:
                while True:
                    try:
                        completion = await self._negotiate_tools(request._replace(history=history), forward_speech)
                        dropped_count = count_user_messages(request.history) - count_user_messages(history)
                        return completion._replace(dropped_user_message_count=dropped_count)
                    except ChatError as error:
                        if has_spoken or error.is_permanent:
                            raise
                        if error.may_be_overflow and (shorter := halve_messages(history)) != history:
                            history = shorter
                        elif retry_delays_s:
                            await asyncio.sleep(retry_delays_s.pop(0))
                        else:
                            raise
        except TimeoutError as error:
            timeout_s = TOKEN_TIMEOUT_S if has_spoken else FIRST_WORD_TIMEOUT_S
            raise ChatError(f"it sent no words for {timeout_s:g} s") from error

    async def generate_text(self, messages: Sequence[Message], fields: Mapping[str, object]) -> str:
        """Send one request, with `fields` added, and return its whole unfiltered text. Raise ChatError."""
        async with aclosing(self._client.stream_completion(self._http, messages, fields)) as chunks:
            return "".join([chunk.text async for chunk in chunks])

    async def _try_warm_up(self, request: ChatRequest) -> bool:
        """Return False if the server may still be starting."""
        try:
            await self._negotiate_tools(request, lambda _: None)
        except ChatError as error:
            if error.status != HTTPStatus.SERVICE_UNAVAILABLE and not isinstance(error.__cause__, aiohttp.ClientError):
                raise
            log.info("waiting for the chat server", cause=str(error))
            return False
        return True

    async def _negotiate_tools(self, request: ChatRequest, on_speech: SpeechCallback) -> Completion:
        """Send `request`, and send it again without its tools if the server may have refused them."""
        if not request.tools or time.monotonic() < self._refuses_tools_until:
            return await self._request_completion(request._replace(tools=()), on_speech)
        try:
            completion = await self._request_completion(request, on_speech)
        except ChatError as error:
            # From a server that has accepted tools, a rejection has another cause, and a reply without them would lie.
            if self._has_accepted_tools or not error.may_refuse_tools:
                raise
            completion = await self._request_completion(request._replace(tools=()), on_speech)
            self._refuses_tools_until = time.monotonic() + TOOL_REFUSAL_TTL_S
            log.warning("the chat server refuses tools; continuing without them", cause=str(error))
        else:
            self._has_accepted_tools = True
        return completion

    async def _request_completion(self, request: ChatRequest, on_speech: SpeechCallback) -> Completion:
        fields: dict[str, object] = {}
        if request.tools:
            fields["tools"] = [{"type": "function", "function": spec} for spec in request.tools]
            fields |= {"tool_choice": "none"} if request.requires_speech else {}
        messages = [request.system, *(request.history if request.tools else inline_tool_results(request.history))]
        speech_filter = SpeechFilter(may_start_in_reasoning=self._starts_in_reasoning)
        assembler = ToolRequestAssembler()
        char_count = 0
        finish_reason = None
        async with aclosing(self._client.stream_completion(self._http, messages, fields)) as chunks:
            async for chunk in chunks:
                finish_reason = chunk.finish_reason or finish_reason
                assembler.add_deltas(chunk.tool_calls)
                if speech := speech_filter.push(chunk.text):
                    on_speech(speech)
                    char_count += len(speech)
                if speech_filter.is_finished or char_count > MAX_REPLY_CHARS:
                    break
            if speech := speech_filter.flush():
                on_speech(speech)
            if speech_filter.requests_hang_up and request.tools:
                with suppress(TimeoutError, ChatError):
                    async with asyncio.timeout(TRAILING_REQUEST_TIMEOUT_S):
                        async for chunk in chunks:
                            assembler.add_deltas(chunk.tool_calls)
        completion = Completion(speech_filter.requests_hang_up, () if request.requires_speech else assembler.requests)
        if not (speech_filter.has_words or any(completion) or request.allows_silence):
            cause = "it filled its context length" if finish_reason == "length" else "it was empty"
            raise ChatError(f"its completion had no words for the caller: {cause}", server_message=cause)
        if speech_filter.has_words:
            self._starts_in_reasoning = speech_filter.started_in_reasoning
        return completion
