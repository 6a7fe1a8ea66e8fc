"""Authenticates requests from Twilio and from simulated callers."""

import re
from collections.abc import Sequence

import structlog
from aiohttp import hdrs, web
from multidict import MultiDict
from twilio.request_validator import (
    SIGNATURE_HEADER,
    SIGNATURE_SETTINGS_HEADER,
    RequestValidator,
    get_signature_algorithm,
)

from offhook.gateway.carriers.webhook.request import parse_form, read_form

log = structlog.get_logger()

RETRY_FRAGMENT = "#rc=2&rp=ct,5xx"
"""A URL fragment that makes Twilio retry when a proxy sends its request to a node that is shutting down."""
PLACEHOLDER_HOST = "offhook.invalid"  # A browser cannot know which host name a proxy will use for the node.
SIGNATURE_PROTOCOL_PREFIX = "signature."  # A browser cannot set WebSocket headers, so it signs with a subprotocol.


class SignatureValidator:
    def __init__(self, public_url: str, secrets: Sequence[str], api_key: str) -> None:
        self._public_url = public_url
        self._twilio_validators = [RequestValidator(secret) for secret in secrets]
        self._simulator_validator = RequestValidator(api_key)

    async def validate_webhook(self, request: web.Request) -> MultiDict[str]:
        """Return the webhook's fields, or raise an HTTP error."""
        form = await read_form(request)
        self._require_signature(request, "http", form, request.headers.get(SIGNATURE_HEADER, ""))
        return MultiDict(request.query) if request.method == "GET" else form

    def validate_websocket(self, request: web.Request) -> list[str]:
        """Return the subprotocols to accept, or raise an HTTP error."""
        protocol = request.headers.get(hdrs.SEC_WEBSOCKET_PROTOCOL, "")
        if not protocol.startswith(SIGNATURE_PROTOCOL_PREFIX):
            self._require_signature(request, "ws", MultiDict(), request.headers.get(SIGNATURE_HEADER, ""))
            return []
        signature = protocol.removeprefix(SIGNATURE_PROTOCOL_PREFIX).replace("-", "+").replace("_", "/")
        self._require_signature(request, "ws", MultiDict(), signature + "=" * (-len(signature) % 4))
        return [protocol]

    def _require_signature(self, request: web.Request, scheme: str, form: MultiDict[str], signature: str) -> None:
        """Twilio signs the URL that it requested, which differs from the request's URL behind a proxy."""
        parse_form(request.rel_url.raw_query_string)  # Enforces MAX_FIELDS, since each check parses the query again.
        algorithm = get_signature_algorithm(request.headers.get(SIGNATURE_SETTINGS_HEADER))
        public_url = scheme + self._public_url.removeprefix("http") + request.raw_path
        urls = [public_url, f"{public_url}/"] if scheme == "ws" else [public_url]
        checks = [
            (validator, url) for validator in [*self._twilio_validators, self._simulator_validator] for url in urls
        ]
        # A simulated caller may connect to a node directly, by any of its host names.
        checks += [
            (self._simulator_validator, f"{scheme}://{host}{request.raw_path}")
            for host in (request.host, PLACEHOLDER_HOST)
        ]
        if scheme == "http":  # Twilio omits the fragment from the signed URL, but compatible carriers may not.
            checks += [(validator, url + RETRY_FRAGMENT) for validator, url in checks]
        if not any(_is_signed(validator, url, form, signature, algorithm) for validator, url in checks):
            log.warning("bad signature", checked_against=re.sub(r"\?.*|(?<=/app/).*", "", public_url))
            raise web.HTTPForbidden(text="The signature is missing or wrong. Check the auth token and --public-url.")


def _is_signed(validator: RequestValidator, url: str, form: MultiDict[str], signature: str, algorithm: object) -> bool:
    try:
        return bool(validator.validate(url, form, signature, algorithm))
    except ValueError:  # The Host header is malformed.
        return False
