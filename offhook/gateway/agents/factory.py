"""Creates a session's agent from the call's agent definition."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from offhook.call.config import CallConfig
from offhook.gateway.agents.base import Agent, AgentError
from offhook.gateway.agents.demo import DemoAgent
from offhook.gateway.agents.failed import FailedAgent
from offhook.gateway.agents.llm.agent import LlmAgent, Resumption
from offhook.gateway.agents.llm.prompts import build_system_message, describe_call
from offhook.gateway.agents.named.connections import AgentConnections
from offhook.gateway.agents.named.definition import LlmDefinition
from offhook.gateway.agents.named.registry import AgentRegistry
from offhook.gateway.agents.named.templates import build_variables
from offhook.gateway.agents.relay.agent import RelayAgent, RelayServices
from offhook.gateway.agents.summarizer import Summarizer
from offhook.gateway.agents.tools.call_control import ControlServices
from offhook.gateway.agents.tools.runner import ToolRunner
from offhook.gateway.agents.voicemail import VoicemailAgent
from offhook.gateway.calls.session_config import TRANSFER_FAILED_PREFIX, RelayConfig, SessionConfig
from offhook.gateway.calls.state import CallState
from offhook.gateway.store.tool_calls import ToolCallJournal


@dataclass(frozen=True, kw_only=True)
class AgentFactory:
    call_config: CallConfig
    idle_s: float
    agents: AgentRegistry
    connections: AgentConnections
    relay_services: RelayServices
    control_services: ControlServices
    journal: ToolCallJournal
    summarizer: Summarizer

    def create_agent(self, state: CallState) -> Agent:
        config = state.config
        voice = state.record.voice_state
        if message := state.voicemail_message:
            return VoicemailAgent(self.call_config, voice, message)
        if config.relay:
            relay = replace(config.relay, attributes=_apply_dial_overrides(config.relay.attributes, config))
            return RelayAgent(self.call_config, voice, config, relay, self.relay_services)
        try:
            return self._create_defined_agent(state)
        except AgentError as error:
            return FailedAgent(self.call_config, voice, error)

    def _create_defined_agent(self, state: CallState) -> Agent:
        record = state.agent_record
        config = state.config
        voice = record.voice_state
        definition = self.agents.get_agent(record.agent)
        variables = build_variables(record.from_, record.to, record.parameters, definition.time_zone)
        first_greeting = _select_greeting(
            config, definition.greeting.render(variables) if definition.greeting else None
        )
        greeting = "" if config.resume_reason else first_greeting
        if definition.agent_url:
            attributes = {"url": definition.agent_url, "welcomeGreeting": greeting or "", "dtmfDetection": "true"}
            return RelayAgent(self.call_config, voice, config, RelayConfig(attributes), self.relay_services)
        if definition.llm:
            return self._create_llm_agent(state, definition.llm, variables, first_greeting)
        if definition.twiml_url:
            raise AgentError(f"The agent {definition.name} has twiml-url, which only a Twilio call can use.")
        return DemoAgent(self.call_config, voice, self.idle_s, greeting)

    def _create_llm_agent(
        self, state: CallState, llm: LlmDefinition, variables: Mapping[str, object], first_greeting: str | None
    ) -> Agent:
        record = state.agent_record
        resume_reason = state.config.resume_reason or ""
        details = describe_call(variables, state.config.dial_request, first_greeting)
        tools = ToolRunner(
            record,
            partial(self.connections.iter_remote_tools, llm),
            llm.transfers,
            control_services=self.control_services,
            journal=self.journal,
            start_task=self.connections.start_task,
        )
        failed_transfer_status = resume_reason.partition(TRANSFER_FAILED_PREFIX)[2] or None
        return LlmAgent(
            self.call_config,
            record.voice_state,
            self.idle_s,
            "" if resume_reason else first_greeting,
            self.connections.get_model(llm),
            build_system_message(llm.prompt.render(variables), details),
            tools,
            Resumption(record.turns, failed_transfer_status),
            self.summarizer.track_session(record.id),
        )


def _select_greeting(config: SessionConfig, default: str | None) -> str | None:
    return config.dial_request.greeting if config.dial_request and config.dial_request.greeting is not None else default


def _apply_dial_overrides(attributes: dict[str, str], config: SessionConfig) -> dict[str, str]:
    """Give a dial request's voice, language and greeting precedence over the app's `attributes`."""
    request = config.dial_request
    overridden = ["voice"] if request and request.voice else []
    overridden += ["language", "ttsLanguage"] if request and request.language else []
    remaining = {name: value for name, value in attributes.items() if name not in overridden}
    greeting = None if config.resume_reason else _select_greeting(config, attributes.get("welcomeGreeting"))
    return remaining | {"welcomeGreeting": greeting or ""}
