"""A tool behind one of the user's HTTP endpoints."""

from dataclasses import dataclass

import aiohttp
import msgspec
from yarl import URL

from offhook.errors import OffhookError
from offhook.gateway.agents.tools.base import CallDetails, JsonObject, ToolError, ToolSpec
from offhook.gateway.agents.tools.schemas import SchemaValidator
from offhook.gateway.signing import Signer
from offhook.http_client import describe_error, read_limited_body

MAX_RESPONSE_BYTES = 2**20


@dataclass(frozen=True)
class HttpEndpoint:
    spec: ToolSpec
    url: URL
    timeout_s: float
    validator: SchemaValidator


class HttpTool:
    def __init__(self, endpoint: HttpEndpoint, http: aiohttp.ClientSession, signer: Signer) -> None:
        self.spec = endpoint.spec
        self.timeout_s = endpoint.timeout_s
        self._endpoint = endpoint
        self._http = http
        self._signer = signer

    def validate_arguments(self, arguments: JsonObject) -> None:
        self._endpoint.validator.validate_arguments(arguments)

    async def invoke(self, arguments: JsonObject, call: CallDetails) -> str:
        body = msgspec.json.encode({"name": self.spec.name, "arguments": arguments, "call": call})
        url, headers = self._signer.sign_json(self._endpoint.url, body)
        try:
            async with self._http.post(url, data=body, headers=headers, allow_redirects=False) as response:
                content = await read_limited_body(response, MAX_RESPONSE_BYTES)
        except aiohttp.ClientConnectorError as error:
            raise ToolError("The tool was not run, because its server cannot be reached.") from error
        except (OffhookError, aiohttp.ClientError) as error:
            raise ToolError(f"The tool may have run, but has no result: {describe_error(error)}.") from error
        try:
            text = content.decode(response.charset or "utf-8", errors="replace")
        except LookupError:  # The tool has run, so an unknown charset must not lose its result.
            text = content.decode(errors="replace")
        if not 200 <= response.status < 300:
            raise ToolError(f"HTTP {response.status}. {text}".strip())
        return text
