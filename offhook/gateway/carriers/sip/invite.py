"""Parses the parts of a SIP request that the baresip binding does not expose."""

import re
from email.parser import HeaderParser
from typing import NamedTuple

from offhook.gateway.outbound.sip_uri import merge_headers

MAX_URI_CHARS = 1024
MAX_HEADER_CHARS = 4096  # The total length of the forwarded names and values.
_FORWARDED_HEADER = re.compile(r"X-[\w.-]+|User-to-User", re.ASCII | re.IGNORECASE)  # The headers that Twilio forwards.
_ADDRESS = re.compile(r"<([^<>]+)>[^<>]*$|^([^<>\s]+)$")
_TO_TAG = re.compile(rb"^(?:to|t)[ \t]*:.*;\s*tag\s*=", re.IGNORECASE | re.MULTILINE)


class InviteInfo(NamedTuple):
    peer: str
    """The remote host."""
    from_: str
    to: str
    headers: dict[str, str]


def parse_invite(packet: bytes, peer: str, from_: str, registered_user: str | None = None) -> InviteInfo:
    """A registrar addresses the request to `registered_user`, so the dialed address is then taken from To."""
    request_line, _, rest = packet.decode(errors="replace").lstrip().partition("\n")
    to = _strip_parameters(request_line.split()[1])
    is_for_contact = registered_user and to.partition(":")[2].startswith(f"{registered_user}@")
    headers = []
    remaining_chars = MAX_HEADER_CHARS
    # SIP allows whitespace before a header's colon, and the email parser does not.
    for name, folded in HeaderParser().parsestr(re.sub(r"(?m)^([\w.-]+)[ \t]+:", r"\1:", rest)).raw_items():
        value = re.sub(r"[\r\n]+[ \t]*", " ", folded).strip()
        if is_for_contact and name.lower() in ("to", "t") and (match := _ADDRESS.search(value)):
            to = _strip_parameters(match[1] or match[2])
        if _FORWARDED_HEADER.fullmatch(name) and len(name) + len(value) <= remaining_chars:
            remaining_chars -= len(name) + len(value)
            headers.append((name, value))
    return InviteInfo(peer, _strip_parameters(from_), to, merge_headers(headers))


def is_options_probe(packet: bytes) -> bool:
    """Return whether `packet` is an OPTIONS request outside a dialog. One inside a dialog asks only about its call."""
    return packet.lstrip().startswith(b"OPTIONS ") and not _TO_TAG.search(packet)


def _strip_parameters(uri: str) -> str:
    user, at, host = uri[:MAX_URI_CHARS].rpartition("@")
    return user + at + re.split("[;?]", host)[0]
