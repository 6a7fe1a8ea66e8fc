"""Parses JSON bodies and query strings, with errors that name the invalid field."""

import re
from collections.abc import Collection, Iterable
from typing import Any, Literal, get_args, get_type_hints

import msgspec
from aiohttp import web
from multidict import MultiMapping

from offhook.errors import InvalidFieldError
from offhook.gateway.api.errors import ApiError

_INVALID_FIELD = re.compile(r"at `\$\.(\w+)[^`]*`$|^Object \w+ \w+ field `([^`]{0,64})`$")


class ListBody(msgspec.Struct, kw_only=True):
    """The base of the responses that have a list in `data`."""

    object: Literal["list"] = "list"


def create_json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


def parse_object(json: bytes | str) -> dict[str, Any]:
    """Omit null values, which many clients send for unset fields."""
    try:
        fields = msgspec.json.decode(json, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ApiError(400, "invalid_json", f"Expected a JSON object in UTF-8. {error}") from error
    return {name: value for name, value in fields.items() if value is not None}


def convert_fields[T](fields: dict[str, Any], model: type[T]) -> T:
    try:
        return msgspec.convert(fields, model)
    except msgspec.ValidationError as error:
        name = match[1] or match[2] if (match := _INVALID_FIELD.search(str(error))) else None
        cause = str(error).partition(" - at `$")[0][:200]
        if name and cause.startswith("Invalid enum"):
            cause += f". It must be one of: {', '.join(get_args(get_type_hints(model)[name]))}"
        elif name and "matching regex" in cause:
            cause = f"Expected {get_args(get_type_hints(model, include_extras=True)[name])[1].description}"
        raise ApiError(400, "invalid_value", f"{name}: {cause}." if name else f"{cause}.", name) from error


def parse_query_parameters(
    query: MultiMapping[str], valid_names: Collection[str], repeatable: Collection[str] = ()
) -> dict[str, str]:
    """Return each parameter's values, joined with commas.

    Reject unknown, empty and repeated parameters: ignoring a filter would select the wrong data, which a client may
    then delete.
    """
    reject_unknown_names("parameter", query, valid_names)
    for name, value in query.items():
        if not value.strip():
            raise InvalidFieldError(name, f"{name} is empty. Give it a value, or omit it.")
        if name not in repeatable and len(query.getall(name)) > 1:
            raise InvalidFieldError(name, f"{name} may be given only once.")
    return {name: ",".join(query.getall(name)) for name in query}


def parse_count(name: str, text: str, maximum: int) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= maximum):
        raise InvalidFieldError(name, f"{name} must be a whole number from 1 to {maximum}.")
    return int(text)


def get_field_names(model: type[msgspec.Struct]) -> tuple[str, ...]:
    """Return the names that the fields of `model` have in a request."""
    return model.__struct_encode_fields__


def reject_unknown_names(kind: str, names: Iterable[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise InvalidFieldError(name[:64], f"Unknown {kind} {name[:64]!r}. There are: {', '.join(valid_names)}.")
