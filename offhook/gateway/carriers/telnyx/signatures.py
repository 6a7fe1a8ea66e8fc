"""Authenticates the body of a request from Telnyx or from a simulated caller."""

import time
from base64 import b64decode
from contextlib import suppress

import structlog
from aiohttp import web
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from offhook.errors import OffhookError
from offhook.signatures.telnyx import SIGNATURE_HEADER, TIMESTAMP_HEADER, build_signed_payload, derive_simulator_key

log = structlog.get_logger()

MAX_CLOCK_SKEW_S = 300


def parse_public_key(text: str) -> Ed25519PublicKey:
    try:
        return Ed25519PublicKey.from_public_bytes(b64decode(text, validate=True))
    except ValueError as error:
        raise OffhookError("TELNYX_PUBLIC_KEY must be the account's public key: 32 bytes in base64.") from error


class SignatureValidator:
    def __init__(self, public_key: str, api_key: str) -> None:
        self._keys = [parse_public_key(public_key), derive_simulator_key(api_key).public_key()]

    def require_signature(self, request: web.Request, body: bytes) -> bytes:
        """Return the request's signature, or raise an HTTP error."""
        timestamp = request.headers.get(TIMESTAMP_HEADER, "")
        for key in self._keys:
            with suppress(InvalidSignature, ValueError):
                signature = b64decode(request.headers.get(SIGNATURE_HEADER, ""), validate=True)
                key.verify(signature, build_signed_payload(timestamp, body))
                if abs(int(time.time()) - int(timestamp)) > MAX_CLOCK_SKEW_S:
                    raise web.HTTPForbidden(text=f"The timestamp is over {MAX_CLOCK_SKEW_S} s from this node's clock.")
                return signature
        log.warning("bad signature", carrier="telnyx")
        raise web.HTTPForbidden(text="The signature is missing or wrong. Check TELNYX_PUBLIC_KEY.")
