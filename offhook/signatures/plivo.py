"""Plivo's signature V3."""

import hmac
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import parse_qs, unquote

SIGNATURE_HEADER = "X-Plivo-Signature-V3"
NONCE_HEADER = "X-Plivo-Signature-V3-Nonce"


def compute_signature(auth_token: str, url: str, form: Iterable[tuple[str, str]], nonce: str) -> str:
    """Sign a POST of `form` to `url`. Only the first value of a repeated query parameter is signed."""
    base_url, _, query_string = url.partition("?")
    query = parse_qs(query_string, keep_blank_values=True)
    sorted_query = "&".join(f"{name}={query[name][0]}" for name in sorted(query))
    sorted_form = "".join(name + value for name, value in sorted(form))
    parameters = ".".join(filter(None, (sorted_query, sorted_form)))
    text = f"{unquote(base_url)}{'?' if parameters else ''}{parameters}.{nonce}"
    return b64encode(hmac.digest(auth_token.encode(), text.encode(errors="replace"), "sha256")).decode()
