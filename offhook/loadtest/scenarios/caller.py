"""A simulated caller that follows a scenario, and checks its expectations against the audio and the call's record."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from offhook.client import GatewayClient, ResponseError
from offhook.errors import OffhookError
from offhook.loadtest.call import END_OF_REPLY_S, BaseCall
from offhook.loadtest.calls.caller import GREETING_TIMEOUT_S, play_utterance
from offhook.loadtest.calls.metrics import CallMetrics, SpokenTurn, compute_call_metrics
from offhook.loadtest.carrier import SimulatedCall
from offhook.loadtest.scenarios.assertions import Mismatch, Observation, find_mismatches
from offhook.loadtest.scenarios.record import CallRecord, fetch_record
from offhook.loadtest.scenarios.scenario import (
    MAX_DURATION_S,
    Action,
    CallerInput,
    Expect,
    Interrupt,
    Play,
    Press,
    Scenario,
    Step,
    Wait,
)

KEY_INTERVAL_S = 0.1
RECORD_DELAY_S = 0.15  # For the last mark to reach the gateway, and for its write to reach Redis.
POLL_INTERVAL_S = 1.0
CLOCK_TOLERANCE_MS = 10  # The times of turns and of tool calls are rounded, and come from different clocks.


class StepFailedError(OffhookError):
    """Its message omits the actual values, so that a load test can count equal failures."""

    def __init__(self, scenario: Scenario, step: Step, mismatches: Sequence[Mismatch]) -> None:
        super().__init__(f"{scenario.path}, line {step.line}: expected that {mismatches[0].expected}.")
        self.step = step
        self.mismatches = mismatches


class ScriptedCaller:
    def __init__(self, scenario: Scenario, call: SimulatedCall, server: GatewayClient) -> None:
        """`call` must not have been placed yet."""
        self.turns: list[SpokenTurn] = []
        self._scenario = scenario
        self._call = call
        self._server = server
        self._step_index = 0
        self._is_complete = False
        self._record = self._record_before_input = CallRecord()
        self._record_fetched_s = 0.0
        self._input_start_s = self._input_end_s = 0.0
        self._reply_timeout_s = min(GREETING_TIMEOUT_S, scenario.timeout_s)
        """How long the next input waits for the agent to reply to the last one."""
        form = call.twilio.webhook_form
        if scenario.outbound is not None:
            form |= {"To": form["From"], "From": form["To"], "Direction": "outbound-api", "CallStatus": "in-progress"}
            call.before_connect = self._simulate_dial
        # With DialBridged, the callee of a warm transfer accepts it.
        fields = {"To": scenario.to, "From": scenario.from_, "DialBridged": "true"}
        form |= {name: value for name, value in fields.items() if value}

    async def run_conversation(self, duration_s: float | None = None) -> None:
        """Return at the end of the scenario, or after `duration_s`. Raise StepFailedError."""
        with suppress(TimeoutError):
            async with asyncio.timeout(duration_s):
                for index, step in enumerate(self._scenario.steps):
                    self._step_index = index
                    await self._run_action(step.action)
                await self._check_final_state()
                self._is_complete = True

    def compute_metrics(self, end_s: float) -> CallMetrics:
        reply_starts_s = [turn.at_ms / 1000 for turn in self._record.turns if turn.is_reply]
        # The record cannot show whether later audio is a new reply, so a pause before that audio is not a gap.
        reply_starts_s += self._call.get_event_times("playing", after=self._record_fetched_s)
        metrics = compute_call_metrics(self._call.timeline, self.turns, end_s, reply_starts_s)
        metrics.scenario_s = end_s if self._is_complete else None
        return metrics

    async def _simulate_dial(self) -> None:
        """Have the gateway record the call as one that it placed, which the simulated party then answers."""
        form = self._call.twilio.webhook_form
        dial_request = {"to": form["To"], "from": form["From"], **(self._scenario.outbound or {})}
        await self._server.send_request("POST", f"/v1/calls/{self._call.id}/simulate", dial_request)

    async def _run_action(self, action: Action) -> None:
        match action:
            case Expect():
                await self._check_expectation(action)
            case Wait(duration_s):
                await self._sleep_until(self._call.now + duration_s)
                self._reply_timeout_s = 0
            case Interrupt(caller_input, delay_s):
                await self._wait_for_playback(delay_s)
                await self._send_input(caller_input)
            case _:
                await self._wait_for_turn()
                await self._send_input(action)

    async def _send_input(self, caller_input: CallerInput) -> None:
        call = self._call
        if call.closed_s is not None:
            await self._wait_for_final_record()
            raise self._create_error(Mismatch("the call is still connected", self._record.describe_end()))
        self._record_before_input = self._record
        self._input_start_s = call.now
        self._reply_timeout_s = self._scenario.timeout_s
        if isinstance(caller_input, Press):
            for index, key in enumerate(caller_input.keys):
                await asyncio.sleep(KEY_INTERVAL_S if index else 0)
                await call.send_dtmf(key)
            self.turns.append(SpokenTurn(*[call.now] * 3))
            self._reply_timeout_s = min(GREETING_TIMEOUT_S, self._scenario.timeout_s)  # Many keys get no reply.
        elif isinstance(caller_input, Play):
            await play_utterance(call, caller_input.utterance, self.turns)
        else:
            await play_utterance(call, self._scenario.utterances[caller_input.text], self.turns)
        self._input_end_s = self.turns[-1].end_s

    async def _check_expectation(self, expect: Expect) -> None:
        later_actions = (step.action for step in self._scenario.steps[self._step_index :])
        next_input = next((action for action in later_actions if not isinstance(action, Expect | Wait)), None)
        precedes_interrupt = isinstance(next_input, Interrupt)
        if expect.stays_connected and not precedes_interrupt:
            await self._wait_for_turn()
        timeout_s = self._scenario.timeout_s if expect.timeout_s is None else expect.timeout_s
        mismatches: list[Mismatch] = []
        async for _ in self._poll_record(max(timeout_s, expect.within_s or 0), during_playback=precedes_interrupt):
            if not (mismatches := find_mismatches(expect, self._observe_call(includes_pending=precedes_interrupt))):
                return
            if any(mismatch.is_final for mismatch in mismatches):
                break
        raise self._create_error(*mismatches)

    async def _check_final_state(self) -> None:
        """Fail if the gateway failed the call, unless the scenario expects an end. That expectation has passed."""
        if any(isinstance(step.action, Expect) and step.action.ends_call for step in self._scenario.steps):
            return
        await self._wait_for_turn()
        await self._wait_for_final_record()
        if self._record.has_failed:
            raise self._create_error(Mismatch("the call does not fail", self._record.describe_end()))

    async def _wait_for_turn(self) -> None:
        """Return once the agent has replied and paused, with a current record."""
        async for _ in self._poll_record(self._reply_timeout_s, during_playback=False):
            if _has_replied(self._record.exclude_earlier(self._record_before_input)):
                break
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_DURATION_S):
                await self._wait_for_pause()
        await self._update_record()

    async def _wait_for_pause(self) -> None:
        """Return when the call ends. Raise TimeoutError once playback has stopped for END_OF_REPLY_S."""
        call = self._call
        while call.closed_s is None:
            pause_end_s = max(call.get_event_times("quiet"), default=0) + END_OF_REPLY_S
            timeout_s = None if call.is_playing else pause_end_s - call.now
            await call.wait_for_any(("playing", "quiet", "closed"), call.now, timeout_s)

    async def _wait_for_playback(self, delay_s: float) -> None:
        """Return `delay_s` into the reply to the last input, with a current record."""
        call = self._call
        expected = "the agent is speaking, so that the caller can interrupt"
        timeout_s = self._scenario.timeout_s
        try:
            start_s = await call.wait_for_any(("audible", "closed"), self._input_end_s, timeout_s)
        except TimeoutError:
            raise self._create_error(Mismatch(expected, f"no reply started within {timeout_s:g} s")) from None
        await self._sleep_until(max(call.get_event_times("audible", start_s), default=0) + delay_s)
        await self._update_record()
        if call.closed_s is None and not (call.is_playing or any(turn.is_pending for turn in self._record.turns)):
            raise self._create_error(Mismatch(expected, "its reply had already ended"))

    async def _wait_for_final_record(self) -> None:
        if self._call.closed_s is not None:
            async for _ in self._poll_record(self._scenario.timeout_s, during_playback=False):
                pass

    async def _poll_record(self, timeout_s: float, *, during_playback: bool) -> AsyncIterator[None]:
        """Update the record and yield, at least once, until the agent's silence totals `timeout_s` or the call ends.

        Requests follow changes in playback, so that a load test's callers add few of them to the gateway's load.
        """
        call = self._call
        deadline_s = call.now + timeout_s + MAX_DURATION_S
        silence_s = 0.0
        while True:
            polled_s = call.now
            was_playing = call.is_playing
            is_last = silence_s >= timeout_s or polled_s >= deadline_s
            if during_playback or not was_playing or polled_s >= deadline_s:
                was_closed = call.closed_s is not None
                await self._update_record()
                yield
                if is_last or (was_closed and self._record.end_reason):
                    return
            interval_s = POLL_INTERVAL_S if was_playing else min(POLL_INTERVAL_S, timeout_s - silence_s)
            with suppress(TimeoutError):
                await call.wait_for_any(("audible", "quiet", "closed"), polled_s, interval_s)
                await asyncio.sleep(RECORD_DELAY_S)
            silence_s += 0 if was_playing else call.now - polled_s

    async def _update_record(self) -> None:
        self._record_fetched_s = self._call.now
        try:
            self._record = await fetch_record(self._server, self._call.id)
        except ResponseError as error:
            # Asterisk connects without a webhook, so its stream can start before the record exists.
            if error.status != 404 or self._record.id or self._call.closed_s is not None:
                raise

    async def _sleep_until(self, at_s: float) -> None:
        """Return early if the call ends."""
        with suppress(TimeoutError):
            await self._call.wait_for("closed", timeout_s=at_s - self._call.now)

    def _observe_call(self, *, includes_pending: bool) -> Observation:
        call = self._call
        dials = [verb for verb in call.twilio.executed_verbs if verb.tag == "Dial"]
        return Observation(
            record=self._record.exclude_earlier(self._record_before_input),
            played_audio=call.played_audio,
            input_end_s=self._input_end_s,
            cleared_s=next(iter(call.get_event_times("clear", after=self._input_start_s)), 0),
            closed_s=call.closed_s,
            dialed_address="".join(dials[-1].itertext()).strip() if dials else None,
            includes_pending=includes_pending,
        )

    def _create_error(self, *mismatches: Mismatch) -> StepFailedError:
        return StepFailedError(self._scenario, self._scenario.steps[self._step_index], mismatches)


@dataclass(frozen=True)
class ScriptedCallerFactory:
    scenarios: Sequence[Scenario]

    def sample_duration_s(self, rng: random.Random) -> float:
        return math.inf

    def create_caller(self, call: BaseCall, server: GatewayClient, rng: random.Random) -> ScriptedCaller:
        assert isinstance(call, SimulatedCall), "CallOptions rejects scenarios over SIP."
        return ScriptedCaller(rng.choice(self.scenarios), call, server)


def _has_replied(record: CallRecord) -> bool:
    """Return whether the agent has finished a reply that follows the result of each tool call in `record`."""
    replies = [turn for turn in record.turns if turn.is_reply]
    if not replies or replies[-1].is_pending or replies[-1].interrupted:
        return False
    if any(tool_call.is_waiting_for_keys for tool_call in record.tool_calls):
        return True
    return all(
        tool_call.result is not None and tool_call.ended_at_ms <= replies[-1].at_ms + CLOCK_TOLERANCE_MS
        for tool_call in record.tool_calls
    )
