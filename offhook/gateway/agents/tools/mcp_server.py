"""The tools of an MCP server, over Streamable HTTP. This module is imported only if an agent names such a server."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import structlog
from mcp import Client, MCPError
from mcp.types import CallToolResult, EmbeddedResource, TextContent, TextResourceContents, Tool
from yarl import URL

from offhook.gateway.agents.tools.base import (
    DEFAULT_TIMEOUT_S,
    CallDetails,
    JsonObject,
    RemoteTool,
    ToolError,
    ToolSpec,
)
from offhook.gateway.agents.tools.schemas import SchemaValidator
from offhook.gateway.tasks import wait_for_event

log = structlog.get_logger()

REFRESH_INTERVAL_S = 30.0
RECONNECT_DELAY_S = 1.0
CALL_META_KEY = "offhook/call"

# These loggers quote messages, which may hold keyed digits. Every failure is reported here instead.
for _logger_name in ("mcp", "client"):
    logging.getLogger(_logger_name).setLevel(logging.CRITICAL + 1)


class McpServer:
    """One connection, which all of a node's calls share."""

    def __init__(self, url: str) -> None:
        self.tools: list[RemoteTool] = []
        """The latest list. It outlives a disconnection, so that the model gets an error and not a missing tool."""
        self.failure: str | None = None
        self.has_tried_connecting = asyncio.Event()
        self._url = url
        self._log = log.bind(mcp_server=str(URL(url).origin()))
        self._client: Client | None = None
        self._needs_refresh = asyncio.Event()

    async def run(self) -> None:
        """Keep the connection open and the list of tools current, until cancelled."""
        while True:
            try:
                await self._serve_connection()
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                if not self.failure:
                    self._log.warning("an MCP server is unavailable", cause=type(error).__name__)
                self.failure = type(error).__name__
            finally:
                self._client = None
                self.has_tried_connecting.set()
            await asyncio.sleep(RECONNECT_DELAY_S)

    async def call_tool(self, name: str, arguments: JsonObject, call: CallDetails) -> str:
        if not self._client:
            raise ToolError("The tool was not run, because its server cannot be reached.")
        try:
            result = await self._client.call_tool(name, arguments, meta={CALL_META_KEY: msgspec.to_builtins(call)})  # type: ignore[arg-type]
        except Exception as error:
            self._needs_refresh.set()  # If the server has lost the session, the refresh fails and reconnects.
            cause = str(error) if isinstance(error, MCPError) else type(error).__name__
            raise ToolError(f"The tool may have run, but has no result: {cause}") from error
        if result.is_error:
            raise ToolError(_extract_text(result))
        return _extract_text(result)

    async def _serve_connection(self) -> None:
        client = Client(self._url, validate_tool_results=False, cache=None, keep_open_on_network_error=True)
        async with asyncio.timeout(DEFAULT_TIMEOUT_S) as timeout, client:
            timeout.reschedule(None)
            while True:
                self._needs_refresh.clear()
                self.tools = await asyncio.wait_for(self._list_tools(client), DEFAULT_TIMEOUT_S)
                self._client = client
                self.failure = None
                self.has_tried_connecting.set()
                await wait_for_event(self._needs_refresh, REFRESH_INTERVAL_S)

    async def _list_tools(self, client: Client) -> list[RemoteTool]:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        return [_McpTool.from_listing(self, tool) for tool in tools]


@dataclass(frozen=True)
class _McpTool:
    server: McpServer
    server_name: str
    """The tool's own name, which may have characters that chat servers reject."""
    spec: ToolSpec
    validator: SchemaValidator | None
    timeout_s: float = DEFAULT_TIMEOUT_S

    @classmethod
    def from_listing(cls, server: McpServer, tool: Tool) -> "_McpTool":
        validator = None
        with suppress(ValueError):  # The server validates arguments too.
            validator = SchemaValidator(tool.input_schema)
        name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[:64]
        return cls(server, tool.name, ToolSpec(name, tool.description or "", tool.input_schema), validator)

    def validate_arguments(self, arguments: JsonObject) -> None:
        if self.validator:
            self.validator.validate_arguments(arguments)

    async def invoke(self, arguments: JsonObject, call: CallDetails) -> str:
        return await self.server.call_tool(self.server_name, arguments, call)


def _extract_text(result: CallToolResult) -> str:
    parts = [part.resource if isinstance(part, EmbeddedResource) else part for part in result.content]
    text = "\n".join(part.text for part in parts if isinstance(part, TextContent | TextResourceContents))
    return text or (
        "" if result.structured_content is None else msgspec.json.encode(result.structured_content).decode()
    )
