"""Sends Twilio's requests to `--public-url` from this machine."""

from collections.abc import AsyncIterator
from http import HTTPStatus

import aiohttp
from yarl import URL

from offhook.cli.doctor.findings import Finding, report_failure, report_note, report_ok
from offhook.cli.doctor.network import open_probe_session, read_body
from offhook.cli.doctor.setup import TWILIO_SECRETS, get_api_key
from offhook.credentials import get_secret
from offhook.errors import OffhookError
from offhook.gateway.signing import Signer
from offhook.settings import Settings

LOOPBACK = ("localhost", "127.0.0.1", "::1")
UPGRADE_HINT = "Have the proxy pass the Upgrade and Connection headers on, over HTTP/1.1."


async def check_public_url(settings: Settings) -> AsyncIterator[Finding]:
    if not settings.public_url:
        yield report_note(
            f"None is set. For real calls, put HTTPS in front of port {settings.port}, and set --public-url."
        )
        return
    url = settings.public_url.rstrip("/")
    key = get_api_key(settings)
    if URL(url).host in LOOPBACK:
        yield report_note(
            f"Only simulated callers can reach {url}. For real ones, use a proxy's or a tunnel's address."
        )
    elif URL(url).scheme != "https":
        raise OffhookError("Twilio streams calls only over TLS. Put HTTPS in front, and start --public-url with https.")

    start_hint = f"Start `offhook serve`, and have the proxy or tunnel pass this address to port {settings.port}."
    async with open_probe_session(url, start_hint) as http:
        await _require_gateway(http, url, start_hint)
        yield await _check_api_key(http, url, key)
        if not await _accepts_signature(http, url, key):
            raise OffhookError(f"It refuses signatures for this URL. Start it with this key and --public-url {url}")
        signers = [name for name in TWILIO_SECRETS if get_secret(name)]
        for name in signers:
            if await _accepts_signature(http, url, get_secret(name)):
                yield report_ok(f"It accepts a webhook signed with {name}.")
            else:
                yield report_failure(
                    f"It refuses a webhook signed with {name}. Start it with that and the same --public-url."
                )
        if not signers:
            yield report_ok("It accepts a webhook signed with the API key.")
        async with http.get(f"{url}/metrics", allow_redirects=False) as response:
            if URL(url).host not in LOOPBACK and b"offhook_calls" in await read_body(response):
                yield report_note("Anyone can read /metrics. Have the proxy block it, or send X-Forwarded-For.")

    media = URL("ws" + url.removeprefix("http") + "/twilio/media")
    async with (
        open_probe_session(url, UPGRADE_HINT) as http,
        http.ws_connect(media, headers=Signer(key).sign_websocket(media)),
    ):
        yield report_ok("WebSockets get through.")


async def _require_gateway(http: aiohttp.ClientSession, url: str, fix: str) -> None:
    """Identify a gateway by its response to an unsigned webhook, so that a mistyped URL never receives the key."""
    async with http.post(f"{url}/twilio/voice", allow_redirects=False) as response:
        if "Location" in response.headers:
            raise OffhookError(f"{url} redirects. Set --public-url to the final address, and put no login before it.")
        if response.status != HTTPStatus.FORBIDDEN or b"--public-url" not in await read_body(response):
            raise OffhookError(f"{url} answers HTTP {response.status}, and not as Offhook does. {fix}")


async def _check_api_key(http: aiohttp.ClientSession, url: str, key: str) -> Finding:
    async with http.get(
        f"{url}/v1/models", headers={"Authorization": f"Bearer {key}"}, allow_redirects=False
    ) as response:
        body = await read_body(response)
        match response.status:
            case HTTPStatus.OK:
                return report_ok(f"{url} reaches a gateway with this key.")
            case HTTPStatus.UNAUTHORIZED | HTTPStatus.TOO_MANY_REQUESTS if b"invalid_api_key" in body:
                raise OffhookError(f"The gateway at {url} has another key. Use its OFFHOOK_API_KEY or its --data-dir.")
            case HTTPStatus.SERVICE_UNAVAILABLE:
                return report_failure(f"The gateway at {url} is not ready. Wait for its models to load.")
        return report_note(
            f"{url} reaches a gateway, but not its API (HTTP {response.status}). Twilio does not need that."
        )


async def _accepts_signature(http: aiohttp.ClientSession, url: str, signing_key: str) -> bool:
    """A webhook without a CallSid passes the signature check, and is then rejected before it creates a call."""
    webhook = URL(f"{url}/twilio/voice")
    form = {"CallStatus": "ringing"}
    headers = Signer(signing_key).sign_request(webhook, form)
    async with http.post(webhook, data=form, headers=headers, allow_redirects=False) as response:
        if response.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN):
            raise OffhookError(f"{webhook} answers a signed webhook with HTTP {response.status}. Read its log.")
        return response.status == HTTPStatus.BAD_REQUEST
