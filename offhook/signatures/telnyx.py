"""Telnyx's Ed25519 signature, which covers a timestamp and the body but not the URL."""

import hmac

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

SIGNATURE_HEADER = "telnyx-signature-ed25519"
TIMESTAMP_HEADER = "telnyx-timestamp"


def build_signed_payload(timestamp: str, body: bytes) -> bytes:
    return timestamp.encode() + b"|" + body


def derive_simulator_key(api_key: str) -> Ed25519PrivateKey:
    """Return the key that simulated callers sign with, because only Telnyx has the account's private key."""
    return Ed25519PrivateKey.from_private_bytes(hmac.digest(api_key.encode(), b"offhook telnyx simulator", "sha256"))
