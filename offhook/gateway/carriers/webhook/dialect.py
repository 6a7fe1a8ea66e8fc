"""What differs between webhook carriers."""

from abc import ABC, abstractmethod
from typing import Protocol
from xml.etree.ElementTree import Element

from aiohttp import web
from yarl import URL

from offhook.gateway.calls.session_config import DialRequest
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.carriers.webhook import markup
from offhook.gateway.carriers.webhook.media_socket import MediaSocket
from offhook.gateway.carriers.webhook.request import Webhook


class Dialect(ABC):
    name: str
    """The carrier's name in the API, and the first segment of its routes."""
    media_route = "media"
    """The path of the media WebSocket. If it has `{call}` and `{token}`, they are verified before the upgrade."""
    retry_fragment = ""
    """A URL fragment that makes the carrier retry a failed webhook."""

    def __init__(self, public_url: str) -> None:
        self.public_url = public_url

    @abstractmethod
    async def read_webhook(self, request: web.Request) -> Webhook:
        """Authenticate and translate `request`, or raise an HTTP error."""

    @abstractmethod
    def create_socket(self, request: web.Request) -> MediaSocket:
        """Authenticate an upgrade request and return its unprepared socket, or raise an HTTP error."""

    def render_document(self, document: Element, webhook: Webhook) -> web.Response:
        """Translate the TwiML `document` that answers `webhook`."""
        return web.Response(text=markup.serialize_document(document), content_type="text/xml")

    def build_url(self, route: str, /, **query: str) -> str:
        """Return the public URL of `route`. Empty values in `query` are omitted."""
        query_string = URL.build(query={name: value for name, value in query.items() if value}).raw_query_string
        return self.sign_url(f"{self.public_url}/{self.name}/{route}" + (f"?{query_string}" if query_string else ""))

    def build_takeover_url(self, state: CallState, **query: str) -> str:
        """Return the URL that a failed node's call is redirected to.

        With `stream`, a copy of the request that the frozen node handles later cannot end the new stream. `takeover`
        also lets a proxy give this request a short timeout.
        """
        config = state.config
        return self.build_url("after-stream", stream=config.stream_id, then=config.action_ticket, takeover="1", **query)

    def sign_url(self, url: str) -> str:
        """Return `url` with whatever the gateway needs to verify it. By default, the carrier's signature covers it."""
        return url

    def build_media_url(self, call_id: str, token: str) -> str:
        route = self.media_route.format(call=call_id, token=token)
        return f"ws{self.public_url.removeprefix('http')}/{self.name}/{route}"


class RestClient(Protocol):
    """A carrier's call control. Every request raises the errors of `CarrierAdapter.dial`."""

    def owns_call(self, call_id: str) -> bool: ...

    async def create_call(self, request: DialRequest, request_id: str) -> str:
        """Return the call's id. The stream token is issued only when the call is answered, which may be hours later."""

    async def list_call_ids(self, to: str, from_: str, since: float) -> set[str] | None:
        """See `CarrierAdapter.list_call_ids`."""
        return None

    async def hang_up(self, record: CallRecord) -> None: ...

    async def redirect_call(self, state: CallState) -> bool:
        """Make the carrier request the `after-stream` route. Return False if the call has ended."""
