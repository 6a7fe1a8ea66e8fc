"""Runs one call's tool requests, each at most once.

A request is written to the call's record before it is sent, so a node that resumes the call knows of it. It then runs
in a task that belongs to the node, so neither a barge-in nor the end of the session cancels it or loses its result.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count

import structlog

from offhook.call.events import FromAgent
from offhook.gateway.agents.tools.base import (
    DEFAULT_TIMEOUT_S,
    CallDetails,
    RemoteTool,
    ToolError,
    ToolRequest,
    ToolSpec,
)
from offhook.gateway.agents.tools.call_control import (
    COLLECT_DIGITS,
    END_CALL,
    TRANSFER_CALL,
    CallControl,
    ControlServices,
    describe_failed_transfer,
)
from offhook.gateway.agents.tools.invocation import Invocation
from offhook.gateway.agents.tools.keypad import PrivateKeypad
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.store.card_numbers import mask_card_numbers
from offhook.gateway.store.tool_calls import ToolCallJournal

log = structlog.get_logger()

MAX_TOOL_CALLS = 500
MAX_RESULT_CHARS = 8000
SAVE_DELAY_S = 0.005  # Masking a result takes up to 1.5 ms per 1,000 characters, so the next chat request goes first.
# The requests of one completion run in these stages. Any other tool is in stage 1.
_STAGES = {COLLECT_DIGITS: 0, TRANSFER_CALL: 2, END_CALL: 3}
_UNKNOWN_RESULT = "Error: The call was interrupted while this tool ran. It may have taken effect, so do not repeat it."


type TaskStarter = Callable[[Coroutine[None, None, None]], asyncio.Task[None]]


class ToolRunner:
    def __init__(
        self,
        record: CallRecord,
        get_remote_tools: Callable[[], Iterable[RemoteTool]],
        transfers: Mapping[str, str],
        *,
        control_services: ControlServices,
        journal: ToolCallJournal,
        start_task: TaskStarter,
    ) -> None:
        """`start_task` starts a task that outlives the session."""
        self.keypad = PrivateKeypad()
        self._record = record
        self._details = CallDetails(record.id, record.from_, record.to, record.parameters)
        self._get_remote_tools = get_remote_tools
        self._control = CallControl(record, transfers, self.keypad, control_services)
        self._control_names = {spec.name for spec in self._control.specs}
        self._journal = journal
        self._start_task = start_task
        self._sequence_numbers = count(len(record.tool_calls))
        self._has_lost_digits = any(tool_call.name == COLLECT_DIGITS for tool_call in record.tool_calls)
        # By request key: the requests whose results the caller has not heard. A repeat gets the same result.
        self._unreported: dict[bytes, Invocation] = {}
        self._current_turn_keys: set[bytes] = set()

    @property
    def specs(self) -> list[ToolSpec]:
        return [*(tool.spec for tool in self._index_remote_tools().values()), *self._control.specs]

    def restore_invocations(self, failed_transfer_status: str | None) -> list[Invocation]:
        """Return the requests of the call's earlier sessions. Those without a result get one in the background."""
        record = self._record
        invocations = [Invocation(tool_call) for tool_call in record.tool_calls]
        played_turns = [turn for turn in record.turns if turn.get("heard") and not turn.get("interrupted")]
        reported_at_ms = played_turns[-1]["at_ms"] if played_turns else 0
        for invocation in invocations:
            tool_call = invocation.tool_call
            if tool_call.result is None:
                self._start_task(self._recover_result(invocation))
            if tool_call.result is None or tool_call.ended_at_ms > reported_at_ms:
                self._unreported[invocation.request_key] = invocation
        transfers = [each for each in invocations if each.name == TRANSFER_CALL and not each.tool_call.is_error]
        if failed_transfer_status and transfers:
            transfer = transfers[-1]
            result = f"Error: {describe_failed_transfer(failed_transfer_status)}"
            transfer.complete(result, transfer.tool_call.duration_ms, is_error=True)
            self._start_task(self._journal.save_result(record.id, transfer.tool_call))
        return invocations

    def create_invocations(self, requests: Sequence[ToolRequest]) -> list[Invocation]:
        at_ms = self._get_elapsed_ms()
        return [Invocation.from_request(request, next(self._sequence_numbers), at_ms) for request in requests]

    async def run_invocations(self, invocations: Sequence[Invocation]) -> list[FromAgent]:
        """Complete `invocations`, and return the events that they cause."""
        keys = {invocation.request_key for invocation in invocations}
        if not keys <= self._unreported.keys():  # A lookup that follows a change must run again.
            self._forget_results(self._current_turn_keys - keys)
        events: list[FromAgent] = []
        for stage in sorted({_STAGES.get(invocation.name, 1) for invocation in invocations}):
            members = [invocation for invocation in invocations if _STAGES.get(invocation.name, 1) == stage]
            if stage == 1:
                await asyncio.wait([self._start_task(self._run_once(each, events)) for each in members])
            elif stage == _STAGES[END_CALL] and any(invocation.tool_call.is_error for invocation in invocations):
                for invocation in members:
                    invocation.complete("Error: The call goes on, because another tool failed.", is_error=True)
            else:
                for invocation in members:
                    await self._run_once(invocation, events)
        return events

    def start_turn(self) -> None:
        self._current_turn_keys.clear()

    def mark_results_reported(self) -> None:
        """Allow the finished requests to run again, because the caller has heard a reply that follows from them."""
        self._forget_results(list(self._unreported))

    def _forget_results(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            if (invocation := self._unreported.get(key)) and invocation.is_done.is_set():
                del self._unreported[key]

    def _index_remote_tools(self) -> dict[str, RemoteTool]:
        """If two tools have the same name, the first is used."""
        tools: dict[str, RemoteTool] = {}
        for tool in self._get_remote_tools():
            if tool.spec.name not in self._control_names:
                tools.setdefault(tool.spec.name, tool)
        return tools

    async def _run_once(self, invocation: Invocation, events: list[FromAgent]) -> None:
        original = self._unreported.get(invocation.request_key)
        if original and invocation.name not in self._control_names:
            await original.is_done.wait()
            invocation.complete(original.tool_call.result or "", is_error=original.tool_call.is_error)
            return
        if int(invocation.tool_call.id[:4]) >= MAX_TOOL_CALLS:
            invocation.complete(f"Error: A call may use tools {MAX_TOOL_CALLS} times.", is_error=True)
            return
        started_at = time.monotonic()
        is_error = True
        try:
            result = await self._invoke_tool(invocation, events)
            is_error = False
        except ToolError as error:
            result = f"Error: {error}"
        except Exception as error:  # The traceback is omitted, because its message may quote keyed digits.
            log.error("a tool crashed", call_id=self._record.id, tool=invocation.name, cause=type(error).__name__)
            result = "Error: The tool may have run, but the gateway failed."
        duration_ms = round(1000 * (time.monotonic() - started_at))
        if invocation.name not in self._control_names:
            result = self._sanitize_result(result)
        invocation.complete(result, duration_ms, is_error=is_error)
        log.info("tool called", call_id=self._record.id, tool=invocation.name, ms=duration_ms, is_error=is_error)
        self._start_task(self._save_result(invocation))

    async def _save_result(self, invocation: Invocation) -> None:
        if invocation.name not in self._control_names:
            await asyncio.sleep(SAVE_DELAY_S)
        await self._journal.save_result(self._record.id, invocation.tool_call)

    async def _invoke_tool(self, invocation: Invocation, events: list[FromAgent]) -> str:
        name = invocation.name
        if not invocation.has_valid_json:
            raise ToolError("The tool was not run, because its arguments are not a JSON object, or are too long.")
        if name in self._control_names:
            self._journal.save_request(self._record.id, invocation.tool_call)
            result, event = await self._control.invoke_tool(name, invocation.tool_call.arguments)
            if name == COLLECT_DIGITS:  # The placeholder now stands for other digits.
                self._forget_results([key for key in self._unreported if result.encode() in key])
            events += [event] if event else []
            return result
        if not (tool := self._index_remote_tools().get(name)):
            raise ToolError(f"There is no tool named {name}.")
        return await self._invoke_remote_tool(tool, invocation)

    async def _invoke_remote_tool(self, tool: RemoteTool, invocation: Invocation) -> str:
        arguments = self.keypad.substitute_digits(invocation.tool_call.arguments)
        tool.validate_arguments(arguments)
        key = invocation.request_key
        self._unreported[key] = invocation
        self._current_turn_keys.add(key)
        if not await self._journal.commit_request(self._record.id, invocation.tool_call):
            del self._unreported[key]
            raise ToolError("The tool was not run, because the gateway's database is unavailable.")
        try:
            async with asyncio.timeout(tool.timeout_s):
                return await tool.invoke(arguments, self._details)
        except TimeoutError as error:
            raise ToolError(f"The tool timed out after {tool.timeout_s:g} s. It may have taken effect.") from error

    def _sanitize_result(self, result: str) -> str:
        """Redact before the final truncation, which could otherwise split an echo."""
        text = self.keypad.redact_digits(result[: 8 * MAX_RESULT_CHARS])
        if self._has_lost_digits:  # An earlier session held them, so only their format can identify them.
            text = mask_card_numbers(text[: 2 * MAX_RESULT_CHARS])
        if len(text) > MAX_RESULT_CHARS:
            return f"{text[:MAX_RESULT_CHARS]}\n[Truncated: the result had {len(result):,} characters.]"
        return text or "Done."

    async def _recover_result(self, invocation: Invocation) -> None:
        """The former owner may still be running the request, as it is after a handover."""
        tool = self._index_remote_tools().get(invocation.name)
        elapsed_s = (self._get_elapsed_ms() - invocation.tool_call.at_ms) / 1000
        timeout_s = (tool.timeout_s if tool else DEFAULT_TIMEOUT_S) - elapsed_s
        if invocation.name == COLLECT_DIGITS:
            self.keypad.abandon_entry()
            invocation.complete("Error: The entry was interrupted. Ask the caller to start again.", is_error=True)
        elif saved := await self._journal.wait_for_result(self._record.id, invocation.tool_call.id, timeout_s):
            invocation.complete(saved.result or "", saved.duration_ms, is_error=saved.is_error)
        else:
            invocation.complete(_UNKNOWN_RESULT, is_error=True)
        await self._journal.save_result(self._record.id, invocation.tool_call)

    def _get_elapsed_ms(self) -> int:
        answered_at = self._record.answered_at or self._record.started_at
        return round(1000 * (datetime.now(UTC) - answered_at).total_seconds())
