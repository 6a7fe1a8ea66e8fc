"""Runs one scenario as a test, and describes its result."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Literal

import aiohttp
import numpy as np

from offhook.client import GatewayClient
from offhook.codecs import mulaw
from offhook.codecs.files import open_audio_writer
from offhook.errors import OffhookError
from offhook.loadtest.carrier import SimulatedCall
from offhook.loadtest.options import CarrierName
from offhook.loadtest.scenarios.assertions import describe_tool_call
from offhook.loadtest.scenarios.caller import ScriptedCaller, StepFailedError
from offhook.loadtest.scenarios.record import CallRecord, Turn, fetch_record
from offhook.loadtest.scenarios.scenario import Scenario

type Status = Literal["passed", "failed", "error"]
"""An error means that the scenario is invalid, or that its call could not be carried out."""


@dataclass(kw_only=True)
class ScenarioResult:
    path: Path
    name: str
    status: Status = "passed"
    message: str = ""
    details: tuple[str, ...] = ()
    """Lines that may contain any character."""
    duration_s: float = 0
    audio_path: Path | None = None


async def run_scenario(
    scenario: Scenario, server: GatewayClient, carrier: CarrierName, output_directory: Path
) -> ScenarioResult:
    """Unless the scenario passes, its audio is saved in `output_directory`."""
    result = ScenarioResult(path=scenario.path, name=scenario.name)
    call = SimulatedCall(server.http, server.url, server.api_key, carrier=carrier)
    caller = ScriptedCaller(scenario, call, server)
    started_at = monotonic()
    try:
        async with call:
            await caller.run_conversation()
    except StepFailedError as error:
        result.status = "failed"
        result.message = str(error)
        result.details = tuple(
            line for each in error.mismatches for line in (f"Expected: {each.expected}", f"Actual:   {each.actual}")
        )
    except (aiohttp.ClientError, OffhookError, TimeoutError) as error:
        result.status = "error"
        result.message = f"{scenario.path}: the {carrier} call failed. {str(error) or 'The gateway timed out.'}"
        if "answered 404" in result.message:
            result.details = (f"The gateway must have the carrier {carrier} enabled.",)
    result.duration_s = monotonic() - started_at
    if result.status != "passed":
        with suppress(OffhookError):  # A declined call may have no record.
            result.details += tuple(_format_transcript(await fetch_record(server, call.id)))
        try:
            result.audio_path = _save_audio(call, output_directory / f"{scenario.path.stem[:50]}-{call.id[-8:]}.wav")
        except OSError as error:
            result.details += (f"The audio cannot be saved in {output_directory}: {error.strerror}.",)
    return result


def _format_transcript(record: CallRecord) -> Iterator[str]:
    entries = [(turn.at_ms, turn.role, _describe_turn(turn)) for turn in record.turns]
    entries += [(tool_call.at_ms, "tool", describe_tool_call(tool_call)) for tool_call in record.tool_calls]
    yield f"Call {record.id}:"
    for at_ms, role, text in sorted(entries, key=lambda entry: entry[0]):
        yield f"{at_ms / 1000:7.1f} s  {role + ':':7} {text}"
    if record.has_failed:
        yield f"Then {record.describe_end()}"


def _describe_turn(turn: Turn) -> str:
    if turn.keypress:
        return "(a key)"
    if turn.interrupted:
        return f"{turn.heard} [interrupted before: {turn.text.removeprefix(turn.heard).strip()}]"
    return turn.text or "(audio)"


def _save_audio(call: SimulatedCall, path: Path) -> Path | None:
    """Write the caller on the left channel, and the agent on the right. Return None if the call had no audio."""
    if not call.sent_audio:
        return None
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_audio_writer(path, mulaw.SAMPLE_RATE, stereo=True) as write:
        write(np.stack([mulaw.decode(call.sent_audio), mulaw.decode(call.played_audio)], axis=1))
    return path
