"""A simulated caller, which alternates between waiting for a reply, or interrupting it, and speaking."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from offhook.client import GatewayClient
from offhook.codecs.mulaw import SAMPLE_RATE, SILENCE
from offhook.errors import OffhookError
from offhook.loadtest.call import BaseCall
from offhook.loadtest.calls.metrics import CallMetrics, SpokenTurn, compute_call_metrics
from offhook.loadtest.calls.utterances import CallerUtterance
from offhook.loadtest.options import CallOptions

GREETING_TIMEOUT_S = 5
REPLY_TIMEOUT_S = 10
BARGE_IN_AFTER_S = (1.5, 4.0)
MAX_OFFSET_SAMPLES = 1280  # Speech can start at any offset within Twilio's frames and the VAD's windows.


class Caller(Protocol):
    turns: list[SpokenTurn]

    async def run_conversation(self, duration_s: float) -> None:
        """Return after at most `duration_s`. Raise OffhookError if the call fails."""

    def compute_metrics(self, end_s: float) -> CallMetrics: ...


class CallerFactory(Protocol):
    """Picklable, so that it can be sent to another process."""

    def sample_duration_s(self, rng: random.Random) -> float: ...

    def create_caller(self, call: BaseCall, server: GatewayClient, rng: random.Random) -> Caller:
        """`call` must not have been placed yet."""


@dataclass(frozen=True)
class RandomCallerFactory:
    utterances: Sequence[CallerUtterance]
    options: CallOptions

    def sample_duration_s(self, rng: random.Random) -> float:
        return rng.uniform(0.5, 1.5) * self.options.call_seconds

    def create_caller(self, call: BaseCall, server: GatewayClient, rng: random.Random) -> Caller:
        return RandomCaller(call, self.utterances, self.options.interrupt, rng)


class RandomCaller:
    def __init__(
        self,
        call: BaseCall,
        utterances: Sequence[CallerUtterance],
        barge_in_probability: float,
        rng: random.Random,
    ) -> None:
        self.turns: list[SpokenTurn] = []
        self._call = call
        self._utterances = utterances
        self._barge_in_probability = barge_in_probability
        self._rng = rng

    async def run_conversation(self, duration_s: float) -> None:
        """Return after `duration_s`, or when the gateway hangs up."""
        turns_task = asyncio.create_task(self._take_turns())
        closed_task = asyncio.create_task(self._call.wait_for("closed", timeout_s=None))
        try:
            await asyncio.wait([turns_task, closed_task], timeout=duration_s, return_when=asyncio.FIRST_COMPLETED)
            if turns_task.done():
                turns_task.result()
        finally:
            turns_task.cancel()
            closed_task.cancel()

    def compute_metrics(self, end_s: float) -> CallMetrics:
        return compute_call_metrics(self._call.timeline, self.turns, end_s)

    async def _take_turns(self) -> None:
        call = self._call
        with suppress(TimeoutError):  # Some agents have no greeting.
            await call.wait_for("playing", timeout_s=GREETING_TIMEOUT_S)
            await self._wait_for_turn()
        while True:
            utterance = self._rng.choice(self._utterances)
            turn = await play_utterance(call, utterance, self.turns, self._rng.randrange(MAX_OFFSET_SAMPLES))
            try:
                await call.wait_for("audio", after=turn.end_s, timeout_s=REPLY_TIMEOUT_S)
            except TimeoutError:
                if not call.get_event_times("quiet", after=turn.end_s + 1):  # Otherwise it ignored the barge-in.
                    raise OffhookError(f"The agent gave no reply within {REPLY_TIMEOUT_S} s.") from None
            await self._wait_for_turn()

    async def _wait_for_turn(self) -> None:
        barges_in = self._rng.random() < self._barge_in_probability
        with suppress(TimeoutError):
            async with asyncio.timeout(self._rng.uniform(*BARGE_IN_AFTER_S) if barges_in else None):
                await self._call.wait_for_reply_end()


async def play_utterance(
    call: BaseCall, utterance: CallerUtterance, turns: list[SpokenTurn], offset_samples: int = 0
) -> SpokenTurn:
    """Append a turn to `turns` as the utterance starts, and return that turn once it has been sent."""
    start_s = call.send_audio(SILENCE * offset_samples + utterance.mulaw) + offset_samples / SAMPLE_RATE
    turns.append(turn := SpokenTurn(start_s, start_s + utterance.onset_s, start_s + utterance.end_s))
    await asyncio.sleep(start_s + utterance.duration_s - call.now)
    return turn
