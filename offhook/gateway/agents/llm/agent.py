"""An agent backed by any OpenAI-compatible chat server.

At most one completion is generated at a time, and the caller's input cancels it. Tools run beside it and are never
cancelled. Their results start another completion as soon as the current one has ended.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import structlog

from offhook.call.actions import (
    CancelSpeculation,
    Interrupt,
    Prompt,
    ReplyPlayed,
    SpeculativePrompt,
    ToAgent,
)
from offhook.call.announcements import get_announcements
from offhook.call.config import CallConfig
from offhook.call.events import AgentFailed, DtmfReceived, EndCall, FromAgent, ReplyPending, Say, SendDigits, Transfer
from offhook.gateway.agents.base import EventCallback
from offhook.gateway.agents.built_in import BuiltInAgent
from offhook.gateway.agents.llm.chat_client import ChatError
from offhook.gateway.agents.llm.history import History
from offhook.gateway.agents.llm.messages import Message
from offhook.gateway.agents.llm.model import ChatModel, ChatRequest, Completion
from offhook.gateway.agents.llm.prompts import OPENING_USER_MESSAGE, PRIVATE_KEYS_MESSAGE, get_phrases
from offhook.gateway.agents.tools.base import ToolRequest
from offhook.gateway.agents.tools.call_control import COLLECT_DIGITS, END_CALL
from offhook.gateway.agents.tools.invocation import Invocation, wait_for_results
from offhook.gateway.agents.tools.runner import ToolRunner
from offhook.synthesis import Voice

log = structlog.get_logger()

INTER_DIGIT_TIMEOUT_S = 3.0
MAX_CONSECUTIVE_FAILURES = 3
MAX_TOOL_ROUNDS = 8  # For each turn of the caller.
FIRST_NOTICE_S = 1.5
NOTICE_INTERVAL_S = 8.0

type _BatchRunner = Callable[[Sequence[Invocation]], Awaitable[list[FromAgent]]]


class Resumption(NamedTuple):
    """What a session inherits from the call's earlier ones."""

    turns: Sequence[dict[str, Any]]
    failed_transfer_status: str | None


class _Speculation(NamedTuple):
    id: int
    text: str
    is_confirmed: asyncio.Event


class LlmAgent(BuiltInAgent):
    _emit: EventCallback
    _tasks: asyncio.TaskGroup

    def __init__(
        self,
        call_config: CallConfig,
        voice: Voice,
        idle_s: float,
        greeting: str | None,
        model: ChatModel,
        system_message: Message,
        tools: ToolRunner,
        resumption: Resumption,
        session_scope: AbstractContextManager[None],
    ) -> None:
        """If `greeting` is None, the model opens the call. `session_scope` is entered for the duration of `run`."""
        super().__init__(call_config, voice, idle_s)
        self._greeting = greeting
        self._model = model
        self._system_message = system_message
        self._tools = tools
        self._resumption = resumption
        self._session_scope = session_scope
        self._history = History(OPENING_USER_MESSAGE)
        self._reply_task: asyncio.Task[None] | None = None
        self._speculation: _Speculation | None = None
        self._running_batch_count = 0
        self._tool_round_count = 0
        self._failure_count = 0
        self._needs_reply = greeting is None
        """Whether the history ends in something that no completion has been requested for."""
        self._allows_silence = False

    async def run(self, emit: EventCallback) -> None:
        self._emit = emit
        with self._session_scope:
            async with asyncio.TaskGroup() as self._tasks:
                self._restore_history()
                if not self._is_busy:
                    emit(Say(self._greeting or ""))
                while True:
                    self._reply_if_needed()
                    self._apply_action(await self._actions.get())

    def _restore_history(self) -> None:
        """Load a resumed call. If it ends with the caller's turn or a tool's result, that needs a reply."""
        invocations = self._tools.restore_invocations(self._resumption.failed_transfer_status)
        pending = [invocation for invocation in invocations if not invocation.is_done.is_set()]
        self._history.restore_entries(self._resumption.turns, [each for each in invocations if each not in pending])
        last_role = self._history.build_messages()[-1].role
        if pending:
            self._start_batch(pending, wait_for_results)
        elif last_role == "user" or (last_role == "tool" and not self._resumption.failed_transfer_status):
            self._needs_reply |= not self._is_opening

    @property
    def _is_opening(self) -> bool:
        return self._history.build_messages() == [Message("user", OPENING_USER_MESSAGE)]

    @property
    def _is_busy(self) -> bool:
        return bool(self._reply_task or self._running_batch_count or self._needs_reply)

    def _apply_action(self, action: ToAgent) -> None:
        match action:
            case ReplyPlayed(is_from_agent=False) if self._is_busy:
                pass  # A request to wait is no part of the conversation.
            case ReplyPlayed(text, is_from_agent):
                self._history.confirm_reply(text)
                self._tools.keypad.handle_speech(is_caller=False)
                if is_from_agent and not (self._is_busy or self._history.has_unplayed_replies):
                    self._tools.mark_results_reported()
            case Interrupt(heard):
                self._cancel_reply()
                self._history.interrupt_reply(heard)
            case SpeculativePrompt(speculation_id, text) if not self._is_busy:
                self._start_reply(speculation=_Speculation(speculation_id, text, asyncio.Event()))
            case CancelSpeculation() if self._speculation:
                self._cancel_reply()
            case Prompt(text):
                self._handle_prompt(text)
            case DtmfReceived(key):
                self._handle_key(key)

    def _handle_prompt(self, text: str) -> None:
        self._tools.keypad.handle_speech(is_caller=True)
        self._append_input(text)
        if self._speculation:
            self._speculation.is_confirmed.set()
            self._speculation = None
        else:
            self._start_reply()

    def _handle_key(self, key: str) -> None:
        if not self._tools.keypad.handle_key(key):
            self._append_input(f"I pressed {key}.")
        elif self._is_busy:
            return
        else:  # The key may have interrupted a reply, so the model must speak again.
            self._append_input(PRIVATE_KEYS_MESSAGE)
        self._start_reply(0 if key == "#" else INTER_DIGIT_TIMEOUT_S)

    def _append_input(self, text: str) -> None:
        self._history.append_user_text(text)
        self._tools.start_turn()
        self._tool_round_count = 0
        self._allows_silence = False

    # Completions

    def _reply_if_needed(self) -> None:
        if self._needs_reply and self._actions.empty() and not self._reply_task:
            self._start_reply()

    def _start_reply(self, delay_s: float = 0, speculation: _Speculation | None = None) -> None:
        self._cancel_reply()
        self._needs_reply = False
        self._speculation = speculation
        self._reply_task = self._tasks.create_task(self._run_reply(delay_s, speculation))

    def _cancel_reply(self) -> None:
        if self._reply_task and self._reply_task.cancel() and not self._speculation:
            self._emit(Say(""))
        self._reply_task = self._speculation = None

    async def _run_reply(self, delay_s: float, speculation: _Speculation | None) -> None:
        """A speculative request only emits text until it is confirmed."""
        await asyncio.sleep(delay_s)
        if not speculation:
            self._needs_reply = False
            self._emit(ReplyPending())
        speculation_id = speculation.id if speculation else None
        tokens: list[str] = []

        def speak_text(text: str) -> None:
            tokens.append(text)
            self._emit(Say(text, last=False, speculation_id=speculation_id))

        result: Completion | ChatError
        try:
            result = await self._model.generate_reply(self._build_request(speculation), speak_text)
        except ChatError as error:
            result = error
        if tokens:
            self._emit(Say("", speculation_id=speculation_id))
        if speculation:
            await speculation.is_confirmed.wait()
        self._reply_task = None
        self._history.append_reply("".join(tokens))
        if isinstance(result, ChatError):
            self._handle_failure(result)
        else:
            self._handle_completion(result, has_spoken=bool(tokens))
        self._reply_if_needed()

    def _build_request(self, speculation: _Speculation | None) -> ChatRequest:
        request = ChatRequest(self._system_message, [], self._tools.specs)
        if speculation and not speculation.is_confirmed.is_set():
            return request._replace(history=self._history.build_messages(speculation.text))
        return request._replace(
            history=self._history.build_messages(),
            requires_speech=self._tool_round_count >= MAX_TOOL_ROUNDS,
            allows_silence=self._allows_silence,
        )

    def _handle_completion(self, completion: Completion, *, has_spoken: bool) -> None:
        self._failure_count = 0
        self._history.drop_oldest(completion.dropped_user_message_count)
        if completion.tool_requests:
            self._tool_round_count += 1
            requests = [
                *completion.tool_requests,
                *([ToolRequest(END_CALL, "")] if completion.requests_hang_up else []),
            ]
            if not has_spoken and any(request.name == COLLECT_DIGITS for request in requests):
                self._speak_notice(get_phrases(self.voice.language).enter_digits)
            self._start_batch(
                self._tools.create_invocations(requests), self._tools.run_invocations, has_spoken=has_spoken
            )
        elif completion.requests_hang_up:
            self._end_call(has_spoken=has_spoken)
        elif not has_spoken:
            self._emit(Say(""))

    def _handle_failure(self, error: ChatError) -> None:
        self._failure_count += 1
        log.warning("the chat server failed", cause=str(error), consecutive_failures=self._failure_count)
        if error.is_permanent or self._failure_count >= MAX_CONSECUTIVE_FAILURES:
            self._emit(AgentFailed(f"The chat server failed: {error}"))
        elif self._is_opening:
            self._emit(Say(get_phrases(self.voice.language).hello))
        else:
            self._emit(Say(get_announcements(self.voice.language).please_repeat))

    def _end_call(self, *, has_spoken: bool) -> None:
        if not has_spoken:
            self._emit(Say(get_phrases(self.voice.language).goodbye))
        self._emit(EndCall())

    # Tools

    def _start_batch(
        self, invocations: Sequence[Invocation], run_tools: _BatchRunner, *, has_spoken: bool = False
    ) -> None:
        """`invocations` are the requests of one completion, and `has_spoken` is whether that had any speech."""
        self._history.append_invocations(invocations)
        self._running_batch_count += 1
        self._tasks.create_task(self._run_batch(invocations, run_tools, has_spoken))

    async def _run_batch(self, invocations: Sequence[Invocation], run_tools: _BatchRunner, has_spoken: bool) -> None:
        notices = self._tasks.create_task(self._repeat_notices(NOTICE_INTERVAL_S if has_spoken else FIRST_NOTICE_S))
        events = await run_tools(invocations)
        notices.cancel()
        self._running_batch_count -= 1
        self._history.append_invocations(invocations)
        self._allows_silence = any(isinstance(event, SendDigits) for event in events)
        for event in events:
            if not isinstance(event, EndCall):
                self._emit(event)
        if any(isinstance(event, Transfer) for event in events):
            return
        if EndCall() in events:
            self._end_call(has_spoken=has_spoken)
        else:
            self._needs_reply = True
            self._reply_if_needed()

    async def _repeat_notices(self, delay_s: float) -> None:
        """Ask the caller to wait, often enough that neither the idle timer nor the agent's timeout expires."""
        while True:
            await asyncio.sleep(min(delay_s, self.call_config.agent_timeout_s / 2))
            delay_s = NOTICE_INTERVAL_S
            if not (self._reply_task or self._tools.keypad.is_collecting):
                self._speak_notice(get_announcements(self.voice.language).please_wait)
                self._emit(ReplyPending())

    def _speak_notice(self, text: str) -> None:
        self._emit(Say(text))
        self._history.append_reply(text)
