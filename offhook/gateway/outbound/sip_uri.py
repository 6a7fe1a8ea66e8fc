"""Parses dialable SIP URIs: those of RFC 3261, except what Twilio rejects and what could conceal another host."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self
from urllib.parse import unquote

from offhook.errors import InvalidFieldError

# Twilio's limits.
MAX_ADDRESS_CHARS = 254
MAX_QUERY_CHARS = 1023
HOST = r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:.]+\]"
_UNRESERVED = r"[\w.!~*'()+$-]|%[0-9a-f]{2}"
_HEADER = rf"[\w.-]+=(?:{_UNRESERVED}|[][/?:])*"
# The RFC also allows ; ? and / in the user part, which another parser may treat as the end of a host.
# Parameters that could redirect the call, such as maddr, are rejected.
_URI = re.compile(
    rf"(?P<scheme>sips?):(?:(?P<user>(?:{_UNRESERVED}|[&=,])+)@)?(?P<host>{HOST})(?::(?P<port>\d{{1,5}}))?"
    r"(?P<parameters>(?:;(?:transport|user|region|edge|secure)=[\w-]+)*)"
    rf"(?:\?(?P<query>{_HEADER}(?:&{_HEADER})*))?",
    re.ASCII | re.IGNORECASE,
)
_STANDARD_HEADERS = ("User-to-User", "Remote-Party-ID", "P-Preferred-Identity", "P-Called-Party-ID")
_HEADER_NAME = re.compile("|".join(["X-(?!Twilio).+", *_STANDARD_HEADERS]), re.IGNORECASE)


class SipUri(NamedTuple):
    address: str
    """The URI without its headers."""
    user: str
    host: str
    port: str
    parameters: frozenset[str]
    query: str

    @classmethod
    def parse(cls, field: str, text: str) -> Self:
        address, _, query = text.partition("?")
        if len(address) > MAX_ADDRESS_CHARS or len(query) > MAX_QUERY_CHARS:
            limits = f"{MAX_ADDRESS_CHARS} characters before its ?, and {MAX_QUERY_CHARS:,} after"
            raise InvalidFieldError(field, f"{field} is too long. A SIP URI may have {limits}.")
        if not (match := _URI.fullmatch(text)) or not 0 < int(match["port"] or 5060) < 65536:
            example = "sip:desk@pbx.example.com;transport=tcp?X-Ticket=42, with each header's value percent-escaped"
            raise InvalidFieldError(field, f"{field} is not a SIP URI that can be dialed. An example is {example}.")
        address = match["scheme"].lower() + address[match.end("scheme") :]
        parameters = frozenset(match["parameters"].lower().split(";")[1:])
        uri = cls(address, match["user"] or "", match["host"], match["port"] or "", parameters, query)
        for name, value in uri.headers.items():
            if not _HEADER_NAME.fullmatch(name):
                allowed = f"X- headers other than X-Twilio ones, and {', '.join(_STANDARD_HEADERS)}"
                raise InvalidFieldError(field, f"{field} cannot have the header {name[:80]}. It may have {allowed}.")
            if not value.isprintable():
                raise InvalidFieldError(field, f"{field} has a header, {name[:80]}, that is not one line of text.")
        return uri

    def __str__(self) -> str:
        return f"{self.address}?{self.query}" if self.query else self.address

    @property
    def host_and_port(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def headers(self) -> dict[str, str]:
        pairs = (pair.split("=") for pair in self.query.split("&") if pair)
        return merge_headers((name, unquote(value)) for name, value in pairs)


def is_sip_uri(destination: str) -> bool:
    return destination.lower().startswith(("sip:", "sips:"))


def merge_headers(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Join repeated headers with commas, which is equivalent in SIP."""
    values: dict[str, str] = {}
    for name, value in headers:
        values[name] = f"{values[name]}, {value}" if name in values else value
    return values
