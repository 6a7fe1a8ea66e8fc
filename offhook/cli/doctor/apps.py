"""Checks the user's agent and event receiver, without sending either a call."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from http import HTTPStatus

import aiohttp
import msgspec
from yarl import URL

from offhook.cli.doctor.findings import Finding, report_failure, report_note, report_ok
from offhook.cli.doctor.network import get_origin, open_probe_session, read_body
from offhook.cli.doctor.setup import TWILIO_SECRETS, get_api_key
from offhook.credentials import get_secret
from offhook.errors import OffhookError
from offhook.gateway.agents.llm.chat_client import ChatClient
from offhook.gateway.agents.named.definition import AgentDefinition
from offhook.gateway.agents.named.loader import load_agents
from offhook.gateway.agents.relay.connection import open_signed_socket
from offhook.gateway.calls.state import DEFAULT_AGENT
from offhook.gateway.signing import Signer, parse_exact_url
from offhook.gateway.tasks import run_in_background
from offhook.settings import Settings

AUTH_FAILURE_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
PROXY_ERROR_STATUSES = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


async def check_agent(settings: Settings) -> AsyncIterator[Finding]:
    definitions = load_agents(settings).definitions
    if not settings.agents:
        yield await _check_definition(definitions[DEFAULT_AGENT], settings)
        return
    yield report_ok(f"{settings.agents} is valid. The agents are: {', '.join(definitions)}.")
    checks = [(name, _check_definition(definition, settings)) for name, definition in definitions.items()]
    for name, definition in definitions.items():
        if llm := definition.llm:
            checks += [(f"{name}, {tool.spec.name}", _check_webhook(tool.url, "its url")) for tool in llm.endpoints]
            checks += [(name, _check_mcp_server(url)) for url in llm.mcp_urls]
    for finding in await asyncio.gather(*(_label_finding(label, check) for label, check in checks)):
        yield finding


async def _label_finding(label: str, check: Awaitable[Finding]) -> Finding:
    try:
        verdict, text = await check
    except OffhookError as error:
        verdict, text = report_failure(str(error))
    return Finding(verdict, f"{label}: {text}")


async def _check_definition(definition: AgentDefinition, settings: Settings) -> Finding:
    if definition.agent_url:
        return await _check_relay(parse_exact_url(definition.agent_url), settings)
    if definition.twiml_url:
        return await _check_webhook(parse_exact_url(definition.twiml_url), "--twiml-url")
    if definition.llm:
        return await _check_chat_server(definition.llm.client)
    return report_note("The demo agent answers. For your own, set --agent-url, --twiml-url or --llm-url.")


async def _check_mcp_server(url: str) -> Finding:
    from offhook.gateway.agents.tools.mcp_server import McpServer  # The import takes about a second.

    server = McpServer(url)
    async with run_in_background(server.run):
        await server.has_tried_connecting.wait()
    if server.failure:
        return report_failure(f"The MCP server {get_origin(URL(url))} failed: {server.failure}. Check mcp-servers.")
    return report_ok(f"{get_origin(URL(url))} offers: {', '.join(tool.spec.name for tool in server.tools)}.")


async def check_events(settings: Settings) -> AsyncIterator[Finding]:
    if settings.events_url:
        yield await _check_webhook(parse_exact_url(settings.events_url), "--events-url")


async def _check_relay(url: URL, settings: Settings) -> Finding:
    name = next(filter(get_secret, TWILIO_SECRETS), "OFFHOOK_API_KEY")
    signer = Signer(get_secret(name) or get_api_key(settings))
    async with open_probe_session(url, "Start the agent, or correct --agent-url.") as http:
        try:
            async with await open_signed_socket(http, signer, url):
                return report_ok(f"{get_origin(url)} accepts a signed WebSocket.")
        except aiohttp.WSServerHandshakeError as error:
            if error.status not in AUTH_FAILURE_STATUSES:
                raise
            fix = f"Have it check --agent-url as written, to its scheme and last slash, with the same {name}."
            return report_failure(f"{get_origin(url)} refuses the signature. {fix}")


async def _check_webhook(url: URL, flag: str) -> Finding:
    """Send OPTIONS, which finds the route without running its handler."""
    fix = f"Start the app, or correct {flag}."
    async with open_probe_session(url, fix) as http, http.options(url, allow_redirects=False) as response:
        if response.status in PROXY_ERROR_STATUSES:
            return report_failure(f"{get_origin(url)} answers HTTP {response.status}. {fix}")
        if response.status == HTTPStatus.NOT_FOUND:
            return report_note(f"{get_origin(url)} answers, but does not seem to know that path. Check {flag}.")
        if "Location" in response.headers:
            return report_note(
                f"{get_origin(url)} redirects. Set {flag} to the final address, and put no login before it."
            )
        return report_ok(f"{get_origin(url)} answers. Only a call can try the rest.")


async def _check_chat_server(server: ChatClient) -> Finding:
    url = server.url.with_path(server.url.path.removesuffix("chat/completions") + "models", keep_query=True)
    name = get_origin(url)
    fix = "Start the chat server, or correct --llm-url."
    headers = {"Authorization": f"Bearer {server.api_key}"} if server.api_key else {}
    async with open_probe_session(url, fix) as http, http.get(url, headers=headers) as response:
        if response.status in AUTH_FAILURE_STATUSES:
            return report_failure(f"{name} answers HTTP {response.status}. Set OFFHOOK_LLM_API_KEY to its key.")
        if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return report_failure(f"{name} answers HTTP {response.status}. {fix}")
        try:
            models = [model.id for model in msgspec.json.decode(await read_body(response), type=_Models).data]
        except msgspec.DecodeError:
            return report_note(f"{name} answers, but lists no models. Check that --llm-url is the base of its API.")
    if server.model and not {server.model, f"{server.model}:latest"} & set(models):
        return report_note(f"{name} does not list {server.model}. Check --llm-model against: {', '.join(models[:10])}.")
    return report_ok(f"{name} answers.")
