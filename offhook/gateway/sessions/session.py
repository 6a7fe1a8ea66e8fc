"""One live call: feeds events to its state machine, and performs the resulting actions."""

import asyncio
from collections import deque
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from time import monotonic

import structlog
from msgspec import structs

from offhook.call import actions, events
from offhook.call.actions import Action
from offhook.call.events import (
    AgentFailed,
    ChangeVoice,
    Ended,
    EndReason,
    Event,
    SpeechStarted,
    TimerExpired,
)
from offhook.call.state_machine import CallStateMachine
from offhook.gateway import commands
from offhook.gateway.agents.base import AgentError
from offhook.gateway.agents.factory import AgentFactory
from offhook.gateway.calls.session_config import TRANSFER_FAILED_PREFIX
from offhook.gateway.calls.state import CallState, Lease
from offhook.gateway.calls.transfer_summary import attach_summary
from offhook.gateway.carriers.base import MediaTransport
from offhook.gateway.metrics import Metrics
from offhook.gateway.recordings.recorder import Recorder
from offhook.gateway.recordings.writer import RecordingWriter
from offhook.gateway.saved_voices.library import VoiceLibrary
from offhook.gateway.sessions.audio_output import AudioOutput
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.incidents import IncidentKind, IncidentLog
from offhook.language_codes import get_language_code
from offhook.recognition.audio_input import AudioInput
from offhook.recognition.transcriber import Transcriber
from offhook.recognition.transcript import Transcript
from offhook.recognition.vad import VoiceDetector
from offhook.synthesis import Synthesizer
from offhook.text.lexicon import Lexicon

TIMER_SLACK_S = 0.001  # The event loop rounds timers to the millisecond, and may fire early.


class Session:
    def __init__(
        self,
        state: CallState,
        transport: MediaTransport,
        *,
        agent_factory: AgentFactory,
        synthesizer: Synthesizer,
        voices: VoiceLibrary,
        lexicon: Lexicon,
        detector: VoiceDetector,
        transcriber: Transcriber | None,
        store: CallStore,
        metrics: Metrics,
        incidents: IncidentLog,
        recordings: RecordingWriter | None,
    ) -> None:
        record = state.record
        self._log = structlog.get_logger().bind(call_id=record.id)
        self._loop = asyncio.get_running_loop()
        self._transport = transport
        self._voices = voices
        self._store = store
        self._metrics = metrics
        self._incidents = incidents
        self._agent = agent = agent_factory.create_agent(state)
        self.state = state.with_voice(agent.voice)
        elapsed_s = max(0, (datetime.now(UTC) - record.answered_at).total_seconds()) if record.answered_at else 0
        config = replace(agent.call_config, is_outbound=record.direction.startswith("outbound"))
        now = monotonic()
        self._state_machine = CallStateMachine(now, config, agent.voice, lexicon, len(record.turns), elapsed_s)
        self._recording = recordings.record_session(record, now - elapsed_s) if recordings else nullcontext()
        self._recorder: Recorder | None = None
        self._audio_output = AudioOutput(synthesizer, self.handle_event, self._log, metrics.call_audio)
        transcribe = partial(self._transcribe_audio, transcriber) if transcriber else None
        self._audio_input = AudioInput(detector, transcribe, self.handle_event, self._log)
        self._events: deque[Event] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._speech_started_at: float | None = None
        self._outcome: asyncio.Future[Ended] = self._loop.create_future()

    @property
    def is_quiet(self) -> bool:
        return self._state_machine.is_quiet

    async def run(self) -> Ended:
        self._store.save_state(self.state)
        tasks = [asyncio.create_task(self._run_agent()), asyncio.create_task(self._run_transport())]
        try:
            is_after_failed_transfer = (self.state.config.resume_reason or "").startswith(TRANSFER_FAILED_PREFIX)
            with self._recording as self._recorder:
                self.handle_event(
                    events.Announce(self._state_machine.announcements.nobody_answered)
                    if is_after_failed_transfer
                    else TimerExpired()
                )
                return await self._outcome
        finally:
            self._audio_input.close()
            self._audio_output.stop()
            self._set_timer(None)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def execute_command(self, command: commands.Command) -> commands.StreamReconnect | None:
        """Raise CallStateError or InvalidFieldError if the call cannot execute `command`."""
        match command:
            case commands.RevokeLeaseCommand(caller_hung_up, stream_id):
                if not caller_hung_up and (reconnect := self._transport.get_reconnect(stream_id)):
                    return reconnect
                self.handle_event(Ended(EndReason.CALLER_HUNG_UP if caller_hung_up else EndReason.CONNECTION_LOST))
            case commands.HangUpCommand():
                self.handle_event(Ended(EndReason.OPERATOR_HUNG_UP))
            case _ if self._state_machine.pending_outcome or self._outcome.done():
                raise commands.CallStateError("The call is ending.")
            case commands.SayCommand(text) | commands.SendDigitsCommand(text) if (
                excess := self._state_machine.find_exceeded_limit(text)
            ):
                raise commands.CallStateError(f"The call would have {excess}.")
            case commands.SayCommand(text):
                self.handle_event(events.Announce(text))
            case commands.SendDigitsCommand(digits):
                self.handle_event(events.SendDigits(digits))
            case commands.InterruptCommand():
                self.handle_event(events.InterruptReply())
            case commands.TransferCommand(to, summary):
                self.handle_event(events.Transfer(to, summary))
            case commands.UpdateVoiceCommand():
                voice = self._voices.apply_update(self.state.record.voice_state, command)
                self.handle_event(ChangeVoice(voice, applies_to_queued_text=True))
        return None

    def handle_event(self, event: Event) -> None:
        """Process `event`. An event that one of its actions causes is queued until all of those actions are done."""
        self._events.append(event)
        if len(self._events) > 1:
            return
        while self._events and not self._outcome.done():
            event = self._events[0]
            now = monotonic()
            self._observe_event(event, now)
            try:
                for action in self._state_machine.handle_event(event, now):
                    self._perform_action(action)
                    self._observe_action(action)
            except Exception:
                self._log.exception("session failed")
                self._outcome.set_result(Ended(EndReason.GATEWAY_FAILED))
            self._events.popleft()
        self._events.clear()
        self._audio_input.set_transcript_mode(self._state_machine.transcript_mode)
        if (
            (outcome := self._state_machine.pending_outcome)
            and outcome is not self.state.lease.expiry_outcome
            and not self._outcome.done()
        ):
            # Preserves the outcome if this node dies before the session ends.
            lease = Lease(self.state.lease.node_id, expiry_outcome=outcome)
            self._save_state(self.state.with_lease(lease))
        self._set_timer(None if self._outcome.done() else self._state_machine.next_timer_at)

    def _observe_event(self, event: Event, now: float) -> None:
        match event:
            case events.Transfer() if not self._state_machine.pending_outcome:
                self.state = attach_summary(self.state, event.summary)
            case SpeechStarted() if self._speech_started_at is None:
                self._speech_started_at = now - event.ago_s
            case events.TranscriptReceived(text) if self._recorder:
                self._recorder.observe_transcript(text)
            case events.SynthesisFailed(error=cause):
                self._incidents.report_incident(IncidentKind.SYNTHESIS_FAILED, cause)
            case Ended(EndReason.ENGINE_INTERRUPTED, str(cause)):
                self._incidents.report_incident(IncidentKind.ENGINE_INTERRUPTED, cause)

    def _perform_action(self, action: Action) -> None:
        if isinstance(action, actions.ToCarrier):
            self._transport.send(action)
        elif isinstance(action, actions.ToEngine):
            self._audio_output.perform_action(action)
        elif isinstance(action, actions.ToAgent):
            self._agent.handle_action(action)
        elif isinstance(action, actions.SaveTurn):
            self._store.save_turn(self.state.record.id, action)
        else:
            self._outcome.set_result(action)

    def _observe_action(self, action: Action) -> None:
        if self._recorder:
            self._recorder.observe_action(action)
        match action:
            case actions.SendAudio(mulaw):  # The echo canceller needs the far-end audio.
                self._audio_input.add_far_end_audio(mulaw)
            case actions.ClearAudio() if not self._outcome.done():
                self._audio_input.clear_far_end_audio()
                if self._speech_started_at is not None:
                    self._metrics.barge_in.observe(monotonic() - self._speech_started_at)
                self._speech_started_at = None
            case actions.SpeakingChanged("caller", False) | actions.SpeakingChanged("agent", True):
                self._speech_started_at = None
            case actions.Interrupt():
                self._log.info("reply interrupted")
            case ChangeVoice(voice):
                self._save_state(self.state.with_voice(voice))

    def _save_state(self, state: CallState) -> None:
        config = structs.replace(state.config, caller_language=self._agent.caller_language)
        self.state = structs.replace(state, config=config)
        self._store.save_state(self.state, urgent=True)

    async def _transcribe_audio(self, transcriber: Transcriber, mulaw: bytes) -> Transcript:
        language = get_language_code(self._agent.caller_language)
        return await transcriber.transcribe(mulaw, language, self._state_machine.hints)

    async def _run_agent(self) -> None:
        try:
            await self._agent.run(self.handle_event)
        except AgentError as error:
            self.handle_event(AgentFailed(str(error)))
        except Exception:
            self._log.exception("agent crashed")
            self.handle_event(AgentFailed("The agent crashed. See the gateway's log."))

    def _push_recorded_audio(self, mulaw: bytes) -> None:
        assert self._recorder
        self._recorder.add_caller_audio(mulaw)
        self._audio_input.push_audio(mulaw)

    async def _run_transport(self) -> None:
        push_audio = self._push_recorded_audio if self._recorder else self._audio_input.push_audio
        try:
            reason = await self._transport.run(push_audio, self.handle_event)
        except Exception:
            self._log.exception("carrier failed")
            reason = EndReason.GATEWAY_FAILED
        self.handle_event(Ended(reason))

    def _set_timer(self, next_timer_at: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if next_timer_at is not None:
            self._timer = self._loop.call_later(
                next_timer_at - monotonic() + TIMER_SLACK_S, self.handle_event, TimerExpired()
            )
