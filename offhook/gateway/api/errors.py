"""Error responses under /v1, in OpenAI's format."""

from typing import Any, Literal, Self, TypedDict

import structlog
from aiohttp import web
from redis.exceptions import RedisError

from offhook.errors import InvalidFieldError, OffhookError, OverloadedError
from offhook.gateway.recordings.storage import RecordingStoreError
from offhook.gateway.store.schema import UnknownFormatError
from offhook.gateway.store.server import describe_redis_error

log = structlog.get_logger()


class ErrorDetails(TypedDict):
    message: str
    type: Literal["server_error", "invalid_request_error"]
    param: str | None
    code: str


class ErrorBody(TypedDict):
    error: ErrorDetails


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None, retry_after_s: int = 1) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self._retry_after_s = retry_after_s

    @classmethod
    def from_exception(cls, error: Exception) -> Self:
        match error:
            case cls():
                return error
            case web.HTTPClientError():
                message = error.text if error.status == 413 else None  # The text of a 413 states the limit.
                return cls(error.status, error.reason.lower().replace(" ", "_"), message or f"{error.reason}.")
            case web.RequestPayloadError():
                return cls(400, "invalid_body", "The body is truncated, or does not match its Content-Encoding.")
            case InvalidFieldError():
                return cls(400, "invalid_value", str(error), error.field)
            case OverloadedError():
                return cls(503, "overloaded", str(error))
            case RedisError():
                return cls(503, "store_unavailable", describe_redis_error(error))
            case RecordingStoreError():
                return cls(503, "recordings_unavailable", f"The recording store failed: {error}")
            case UnknownFormatError():
                return cls(
                    409, "unknown_format", f"{error} A later release may read it, and any release can delete it."
                )
            case OffhookError():
                return cls(500, "internal_error", str(error))
        log.error("request failed", exc_info=error)
        return cls(500, "internal_error", "The request failed. See the gateway's log.")

    @property
    def body(self) -> dict[str, Any]:
        details = ErrorDetails(
            message=str(self),
            type="server_error" if self.status >= 500 else "invalid_request_error",
            param=self.param,
            code=self.code,
        )
        return {"error": details}

    def create_response(self) -> web.Response:
        response = web.json_response(self.body, status=self.status)
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        if self.status in (429, 503):
            response.headers["Retry-After"] = str(self._retry_after_s)
        return response
