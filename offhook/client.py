"""An HTTP client for a gateway, or for another OpenAI-compatible speech server."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
import msgspec
from yarl import URL

from offhook.errors import OffhookError
from offhook.http_client import describe_error, read_limited_body, sanitize_line

REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=15)
KEEP_ALIVE_S = 4  # Uvicorn closes an idle connection after five, and a request that races it would fail.
MAX_ERROR_BYTES = 2000
MAX_RESPONSE_BYTES = 16 * 2**20
_DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)
_UNLABELLED_SAMPLE = re.compile(r"^((?:offhook|process)_\w+) ([-+.e0-9]+)$", re.MULTILINE)


class ResponseError(OffhookError):
    """The server responded with an error status."""

    def __init__(self, message: str, status: int, code: object) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class ApiKey(NamedTuple):
    explicit: str = ""
    saved: str = ""
    """The key that a gateway generated in its data directory. It is sent only to a gateway on loopback."""


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


def parse_base_url(text: str) -> str:
    """Accept a bare host, a URL that ends in /v1, or the URL of the speech or voice route."""
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and not (url.user or url.query or url.fragment):
            return re.sub(r"(/v1(/audio/speech)?|/twilio/voice)?/*$", "", str(url))
    raise OffhookError("The URL must look like http://127.0.0.1:8080, with no query or password.")


class GatewayClient:
    """An async context manager, which detects the server's type and model on entry."""

    def __init__(self, url: str, key: ApiKey) -> None:
        self.url = parse_base_url(url)
        self._key_sources = key
        self.model: str | None = None
        self.is_offhook = False
        self._metrics_path = "/metrics"

    async def __aenter__(self) -> "GatewayClient":
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S))
        self._use_api_key(self._key_sources.explicit)
        self.is_offhook = "offhook_calls" in await self.fetch_metrics()
        if not self.is_offhook and self.api_key:  # A gateway hides /metrics from proxies.
            self._metrics_path = "/v1/metrics"
            self.is_offhook = "offhook_calls" in await self.fetch_metrics()
        if self.is_offhook and URL(self.url).host in ("localhost", "127.0.0.1", "::1"):
            self._use_api_key(self.api_key or self._key_sources.saved)
        with suppress(OffhookError, msgspec.ValidationError, IndexError):  # Not every server lists its models.
            model = msgspec.convert(await self.send_request("GET", "/v1/models"), _Models).data[0]
            self.model = sanitize_line(model.id)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.http.close()

    @property
    def speaks_words(self) -> bool:
        return not (self.is_offhook and re.fullmatch(r"(?i)tone|random-[\w.-]+", self.model or ""))

    async def send_request(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        """Send `body` as JSON, and return the decoded response. `options` are passed to aiohttp."""
        options = {"timeout": REQUEST_TIMEOUT} | options | {"headers": self.headers | options.get("headers", {})}
        context = f"{method} {self.url}{path} failed"
        try:
            async with self.http.request(method, self.url + path, json=body, **options) as response:
                if response.ok:
                    return msgspec.json.decode(await read_limited_body(response, MAX_RESPONSE_BYTES) or b"null")
                response_error = await read_error_response(response)
        except (aiohttp.ClientError, TimeoutError, OffhookError, *_DECODE_ERRORS) as error:
            raise OffhookError(f"{context}: {describe_error(error)}") from error
        raise ResponseError(f"{context}: {response_error}", response_error.status, response_error.code)

    async def fetch_metrics(self) -> dict[str, float]:
        """Return the unlabelled samples, or nothing if the request fails."""
        with suppress(aiohttp.ClientError, TimeoutError, ValueError, OffhookError):
            async with self.http.get(
                self.url + self._metrics_path, headers=self.headers, timeout=REQUEST_TIMEOUT
            ) as response:
                text = (await read_limited_body(response, MAX_RESPONSE_BYTES)).decode()
            return {name: float(value) for name, value in _UNLABELLED_SAMPLE.findall(text)}
        return {}

    def _use_api_key(self, api_key: str) -> None:
        self.api_key = api_key
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}


async def read_error_response(response: aiohttp.ClientResponse) -> ResponseError:
    body = await response.content.read(MAX_ERROR_BYTES)
    try:
        error = msgspec.json.decode(body)["error"]
        message = str(error["message"])
        code = error.get("code")
    except (*_DECODE_ERRORS, LookupError, TypeError):
        message = body.decode(errors="replace")
        code = None
    advice = " Set OFFHOOK_API_KEY to the server's key." if response.status == 401 or code == "invalid_api_key" else ""
    return ResponseError(f"HTTP {response.status}: {sanitize_line(message)}{advice}", response.status, code)
