"""An authenticated webhook, and the parsing of its body."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from http.cookies import SimpleCookie
from urllib.parse import parse_qsl

from aiohttp import web
from multidict import MultiDict

from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import LIVE_STATUSES
from offhook.gateway.store.schema import decode_call_info

CALL_ID_PARAMETER = "call"
REQUEST_ID_PARAMETER = "offhook_order"
FORWARD_COUNT_PARAMETER = "offhook_forwards"
# Unauthenticated requests are read and hashed on the event loop that calls share, so they are limited.
BODY_TIMEOUT_S = 15
MAX_FIELDS = 300


@dataclass
class Webhook:
    call_id: str
    form: MultiDict[str]
    """The fields, with Twilio's names and values."""
    request: web.Request
    carried_query: dict[str, str] = field(default_factory=dict)
    """Parameters to add to each action URL in the response."""
    cookies: SimpleCookie = field(default_factory=SimpleCookie)
    """Cookies to set on the response."""
    closes_connection: bool = False
    screening_timeout_s: int = 0
    """If the response starts a warm transfer, the longest that its callee can need to accept it."""
    on_response: Callable[[], Awaitable[None]] | None = None
    """Called just before a successful response is sent, unless the client has disconnected."""

    @property
    def caller_hung_up(self) -> bool:
        return self.form.get("CallStatus", "in-progress") not in LIVE_STATUSES

    @property
    def was_dial_answered(self) -> bool:
        return self.form.get("DialCallStatus") in ("completed", "answered")

    @property
    def stream_id(self) -> str:
        """The stream whose end caused this webhook."""
        return self.request.query.get("stream", "")

    @property
    def ticket(self) -> str:
        """The app's own action URL in encoded form. It is requested once the session can no longer resume."""
        return self.request.query.get("then", "")

    def create_session_config(self) -> SessionConfig:
        # The store's names for call info are Twilio's.
        return SessionConfig(self.call_id, decode_call_info(dict(self.form)))


async def read_body(request: web.Request) -> bytes:
    try:
        return await asyncio.wait_for(request.read(), BODY_TIMEOUT_S)
    except TimeoutError:
        raise web.HTTPRequestTimeout from None


async def read_form(request: web.Request) -> MultiDict[str]:
    return parse_form((await read_body(request)).decode(errors="replace"))


def parse_form(text: str) -> MultiDict[str]:
    try:
        return MultiDict(parse_qsl(text, keep_blank_values=True, max_num_fields=MAX_FIELDS))
    except ValueError:
        raise web.HTTPRequestEntityTooLarge(MAX_FIELDS, 0, text=f"A request may have {MAX_FIELDS} fields.") from None
