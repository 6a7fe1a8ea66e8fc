"""Checks Telnyx, Plivo, Asterisk and direct SIP, with read-only requests."""

from collections.abc import AsyncIterator, Mapping

import aiohttp

from offhook.cli.doctor.findings import Finding, report_failure, report_note, report_ok
from offhook.credentials import MIN_API_KEY_CHARS, TELNYX_VARIABLES, read_carrier_variables
from offhook.errors import OffhookError
from offhook.gateway.carriers.plivo import rest as plivo_rest
from offhook.gateway.carriers.sip import account, addresses
from offhook.settings import Settings


async def check_telnyx(settings: Settings) -> AsyncIterator[Finding]:
    variables = read_carrier_variables()
    if not any(name in variables for name in TELNYX_VARIABLES):
        yield report_note("It is off. TELNYX_PUBLIC_KEY turns it on.")
        return
    from offhook.gateway.carriers.telnyx import rest, signatures  # These import cryptography.

    signatures.parse_public_key(_require_variable(variables, "TELNYX_PUBLIC_KEY", settings))
    if missing := [name for name in rest.REST_VARIABLES if name not in variables]:
        yield report_note(f"Calls are accepted. To place calls and recover a frozen node's, set {', '.join(missing)}.")
        return
    async with aiohttp.ClientSession() as http:
        api = rest.create_api(http, variables, settings.telnyx_api_url)
        response = await api.send_request("GET", f"texml_applications/{variables['TELNYX_APPLICATION_SID']}")
    yield report_ok("Telnyx accepts the API key.")
    application = response.get("data", {})
    if str(application.get("voice_method")).upper() != "POST":
        yield report_failure("Set the TeXML application's voice method to POST.")
    yield _check_webhook(settings, "telnyx", [application.get("voice_url")])


async def check_plivo(settings: Settings) -> AsyncIterator[Finding]:
    variables = read_carrier_variables()
    if not variables.keys() & {"PLIVO_AUTH_ID", "PLIVO_AUTH_TOKEN"}:
        yield report_note("It is off. PLIVO_AUTH_TOKEN turns it on.")
        return
    _require_variable(variables, "PLIVO_AUTH_TOKEN", settings)
    if "PLIVO_AUTH_ID" not in variables:
        yield report_note("Calls are accepted. To place calls and recover a frozen node's, set PLIVO_AUTH_ID.")
        return
    async with aiohttp.ClientSession() as http:
        api = plivo_rest.create_api(http, variables, settings.plivo_api_url)
        applications = (await api.send_request("GET", "Application/")).get("objects", [])
    yield report_ok("Plivo accepts the credentials.")
    urls = [application.get("answer_url") for application in applications if application.get("answer_method") == "POST"]
    yield _check_webhook(settings, "plivo", urls)


async def check_asterisk(settings: Settings) -> AsyncIterator[Finding]:
    variables = read_carrier_variables()
    if "OFFHOOK_ASTERISK_PASSWORD" not in variables:
        yield report_note("It is off. OFFHOOK_ASTERISK_PASSWORD turns it on.")
        return
    if len(_require_variable(variables, "OFFHOOK_ASTERISK_PASSWORD", settings)) < MIN_API_KEY_CHARS:
        yield report_failure(
            f"OFFHOOK_ASTERISK_PASSWORD has under {MIN_API_KEY_CHARS} characters, so it can be guessed."
        )
    base_url = (settings.public_url or f"http://{settings.host}:{settings.port}").rstrip("/")
    yield report_ok(f"The uri for websocket_client.conf is ws{base_url.removeprefix('http')}/asterisk/media")


async def check_sip(settings: Settings) -> AsyncIterator[Finding]:
    if not settings.sip_listen:
        yield report_note("It is off. --sip-listen turns it on.")
        return
    addresses.check_sip_settings(settings.sip_listen, settings.sip_peers, settings.sip_public_address)
    password = read_carrier_variables().get(account.PASSWORD_VARIABLE, "")
    account.parse_account(settings.sip_account, settings.sip_auth_user, password, registers=settings.sip_register)
    yield report_ok(f"Calls to {settings.sip_listen} are accepted from {', '.join(settings.sip_peers)}.")
    host = addresses.parse_listen_host(settings.sip_listen)
    peers = addresses.parse_peer_networks(settings.sip_peers)
    if not host.is_loopback and all(network.is_loopback for network in peers):
        yield report_note("--sip-peers has only loopback addresses, so a call from another host gets 403.")
    if not (host.is_global or settings.sip_public_address) and any(network.is_global for network in peers):
        yield report_note("--sip-peers has public addresses. If this node is behind NAT, set --sip-public-address.")


def _require_variable(variables: Mapping[str, str], name: str, settings: Settings) -> str:
    """Return the value of the variable that enables a carrier."""
    if name not in variables:
        raise OffhookError(f"This carrier is off until {name} is set.")
    if settings.twiml_url:
        raise OffhookError(f"{name} cannot be used with --twiml-url. Use --agent-url.")
    return variables[name]


def _check_webhook(settings: Settings, carrier: str, urls: list[str | None]) -> Finding:
    if not settings.public_url:
        return report_note("Set --public-url, and then point the carrier's application at it.")
    if (webhook := f"{settings.public_url.rstrip('/')}/{carrier}/voice") in urls:
        return report_ok(f"An application sends its calls to {webhook}")
    return report_note(f"No application that was read points here. Set the voice webhook of one to POST {webhook}")
