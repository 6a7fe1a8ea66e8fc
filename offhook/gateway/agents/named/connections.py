"""The chat models, MCP connections and background tasks that a node's agents share."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Self

import aiohttp
import msgspec

from offhook.gateway.agents.llm.model import ChatModel
from offhook.gateway.agents.llm.prompts import build_system_message
from offhook.gateway.agents.named.definition import AgentDefinition, LlmDefinition
from offhook.gateway.agents.tools.base import RemoteTool
from offhook.gateway.agents.tools.call_control import build_control_specs
from offhook.gateway.agents.tools.http_tool import HttpTool
from offhook.gateway.signing import Signer
from offhook.gateway.tasks import wait_for_event

if TYPE_CHECKING:
    from offhook.gateway.agents.tools.mcp_server import McpServer

MCP_CONNECT_TIMEOUT_S = 5.0
SHUTDOWN_TIMEOUT_S = 15.0


class AgentConnections:
    def __init__(self, http: aiohttp.ClientSession, signer: Signer) -> None:
        self._http = http
        self._signer = signer
        self._models: dict[bytes, ChatModel] = {}
        self._mcp_servers: dict[str, McpServer] = {}
        self._service_tasks: set[asyncio.Task[None]] = set()
        self._call_tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def run_tasks(self) -> AsyncIterator[Self]:
        """On exit, wait for the tools that are still running, so that the calls' new owners get their results."""
        try:
            yield self
        finally:
            deadline = asyncio.get_running_loop().time() + SHUTDOWN_TIMEOUT_S
            while self._call_tasks and (timeout_s := deadline - asyncio.get_running_loop().time()) > 0:
                await asyncio.wait(self._call_tasks, timeout=timeout_s)
            tasks = self._call_tasks | self._service_tasks
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def start_task(self, coroutine: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Run `coroutine` for a call, beyond the end of its session. Its first step runs at once."""
        task = asyncio.Task(coroutine, loop=asyncio.get_running_loop(), eager_start=True)
        self._call_tasks.add(task)
        task.add_done_callback(self._call_tasks.discard)
        return task

    async def open_all(self, definitions: Iterable[AgentDefinition]) -> None:
        """Warm up each new chat model, and give each new MCP server time to list its tools."""
        llms = [definition.llm for definition in definitions if definition.llm]
        for llm in llms:
            if (key := _get_model_key(llm)) not in self._models:
                model = self._models[key] = ChatModel(llm.client, self._http)
                tools = [*(endpoint.spec for endpoint in llm.endpoints), *build_control_specs(llm.transfers)]
                self._start_service(model.warm_up(build_system_message(llm.prompt.text), tools))
        if urls := {url for llm in llms for url in llm.mcp_urls} - self._mcp_servers.keys():
            # The import takes about a second, which would stall live calls.
            module = await asyncio.to_thread(import_module, "offhook.gateway.agents.tools.mcp_server")
            for url in urls:
                self._mcp_servers[url] = module.McpServer(url)
                self._start_service(self._mcp_servers[url].run())
            attempts = [self._mcp_servers[url].has_tried_connecting for url in urls]
            await asyncio.gather(*(wait_for_event(attempt, MCP_CONNECT_TIMEOUT_S) for attempt in attempts))

    def get_model(self, llm: LlmDefinition) -> ChatModel:
        return self._models[_get_model_key(llm)]

    def iter_remote_tools(self, llm: LlmDefinition) -> Iterator[RemoteTool]:
        yield from (HttpTool(endpoint, self._http, self._signer) for endpoint in llm.endpoints)
        for url in llm.mcp_urls:
            yield from self._mcp_servers[url].tools

    def _start_service(self, coroutine: Coroutine[None, None, None]) -> None:
        self._service_tasks.add(asyncio.create_task(coroutine))


def _get_model_key(llm: LlmDefinition) -> bytes:
    return msgspec.json.encode(llm.client, enc_hook=str)
