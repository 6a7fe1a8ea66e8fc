from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace

import aiohttp
import pytest

from offhook.call.config import CallConfig
from offhook.gateway.agents.factory import AgentFactory
from offhook.gateway.agents.llm import model
from offhook.gateway.agents.llm.chat_client import ChatClient
from offhook.gateway.agents.named import connections as connections_module
from offhook.gateway.agents.named.registry import AgentRegistry
from offhook.gateway.agents.tools.call_control import ControlServices
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState, Lease
from offhook.gateway.outbound.destinations import AllowList
from offhook.gateway.signing import Signer
from offhook.settings import Settings
from tests.support.fake_app_agents import AgentHarness, write_agents
from tests.support.gateway import AUTH_TOKEN


@pytest.fixture
async def http(stack):
    return await stack.enter_async_context(aiohttp.ClientSession())


@pytest.fixture
def chat_model(app, http, monkeypatch):
    monkeypatch.setattr(model, "RETRY_DELAYS_S", (0, 0))
    return model.ChatModel(ChatClient.from_base_url(app.url, None, "sesame"), http)


@asynccontextmanager
async def authorize_transfer(record, to):
    AllowList(()).check_destination(to, record.own_number)
    yield to


@pytest.fixture
async def start_agent(app, http, chat_model, stack, tmp_path, monkeypatch):
    """Starts an LLM agent without a gateway, a warm-up or a summary. A tool needs a `store` and its `journal`."""
    monkeypatch.setattr(connections_module, "SHUTDOWN_TIMEOUT_S", 0)
    connections = connections_module.AgentConnections(http, Signer(AUTH_TOKEN))
    await stack.enter_async_context(connections.run_tasks())
    monkeypatch.setattr(connections, "get_model", lambda _: chat_model)

    async def set_recording_paused(record, is_paused):
        return True

    def start_agent(
        greeting="", language="English", turns=(), *, toml=None, store=None, journal=None, state=None, **config
    ):
        settings = Settings(llm_url=app.url, greeting=greeting, agents=toml and write_agents(tmp_path, toml))
        factory = AgentFactory(
            call_config=CallConfig(),
            idle_s=10,
            agents=AgentRegistry(settings, engine=None),
            connections=connections,
            relay_services=None,
            control_services=ControlServices(
                authorize_transfer=authorize_transfer, add_do_not_call=None, set_recording_paused=set_recording_paused
            ),
            journal=journal,
            summarizer=SimpleNamespace(track_session=nullcontext),
        )
        turns = [{"at_ms": 0} | turn for turn in turns]
        record = CallRecord(
            id="CA1", direction="inbound", from_="+12025550142", to="+12025550100", language=language, turns=turns
        )
        state = state or CallState(record.with_session("VX1"), SessionConfig("CA1", **config), Lease("node"))
        if store:
            store.save_state(state)
        harness = AgentHarness(factory.create_agent(state))
        stack.callback(harness.task.cancel)
        return harness

    return start_agent
