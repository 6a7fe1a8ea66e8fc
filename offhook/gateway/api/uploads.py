"""Reads a multipart form that has a file."""

from collections.abc import Mapping

from aiohttp import web
from aiohttp.http import HttpProcessingError

from offhook.gateway.api.errors import ApiError


async def read_form(request: web.Request, file_field: str, max_bytes: int, expected: str) -> Mapping[str, object]:
    """`expected` is a sentence that describes a valid form."""
    if request.content_type != "multipart/form-data":
        raise ApiError(400, "invalid_body", expected)
    try:
        return await request.clone(client_max_size=max_bytes).post()
    except web.HTTPRequestEntityTooLarge:
        cause = f"{file_field} is too long: its file may have at most {max_bytes // 2**20} MiB."
        raise ApiError(413, "request_too_large", cause, file_field) from None
    # aiohttp can raise any of these.
    except (ValueError, LookupError, AssertionError, RuntimeError, HttpProcessingError):
        raise ApiError(400, "invalid_body", f"The form is malformed, or its text is not UTF-8. {expected}") from None
