"""Signs requests to the user's app as Twilio would, so that the app's signature checks keep passing."""

import hashlib
import hmac
import re
from typing import Any
from urllib.parse import parse_qsl, quote

from twilio.request_validator import SIGNATURE_HEADER, RequestValidator
from yarl import URL


def parse_exact_url(text: str) -> URL:
    """Keep an already escaped URL byte for byte, because its owner may have signed exactly those bytes."""
    if not (match := re.fullmatch(r"(\w+://[^/?#]+)(.*)", text)):
        return URL(text)
    return URL(str(URL(match[1])) + quote(match[2], safe="%/:?#[]@!$&'()*+,;="), encoded=True)


class Signer:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self._validator = RequestValidator(secret)

    def sign_request(self, url: URL, form: Any) -> dict[str, str]:
        return {SIGNATURE_HEADER: self._validator.compute_signature(str(url.with_user(None).with_fragment(None)), form)}

    def sign_json(self, url: URL, body: bytes) -> tuple[URL, dict[str, str]]:
        """Return the URL and headers for a POST of `body`. As in Twilio's JSON webhooks, the URL holds its hash."""
        url = url.extend_query(bodySHA256=hashlib.sha256(body).hexdigest())
        return url, {"Content-Type": "application/json"} | self.sign_request(url, {})

    def sign_websocket(self, url: URL) -> dict[str, str]:
        """Sign the query as form fields, which is how Twilio's own framework validates a WebSocket request."""
        return self.sign_request(url.with_query(None), dict(parse_qsl(url.raw_query_string)))

    def compute_hmac(self, text: str) -> str:
        """Return a MAC that later proves that this gateway wrote `text`."""
        return hmac.digest(self._secret, f"offhook seal {text}".encode(), "sha256")[:16].hex()
