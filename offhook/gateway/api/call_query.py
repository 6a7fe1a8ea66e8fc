"""Parses the query parameters of GET /v1/calls."""

import math
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

from msgspec import UNSET, Meta, Struct, UnsetType, field
from multidict import MultiDict, MultiMapping

from offhook.call.events import EndReason
from offhook.errors import InvalidFieldError
from offhook.gateway.api.bodies import get_field_names, parse_count, parse_query_parameters
from offhook.gateway.calls.end_reasons import CallStatus
from offhook.gateway.outbound.destinations import normalize_destination
from offhook.gateway.store.index.reader import Cursor
from offhook.gateway.store.index.words import Phrase, parse_phrases
from offhook.gateway.store.search import CallQuery

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
MAX_QUERY_CHARS = 200
_DIRECTIONS = {name: name for name in ("inbound", "outbound-api", "outbound-dial")} | {"outbound": "outbound-api"}


class CallListParameters(Struct, kw_only=True):
    format: Literal["json", "csv"] = "json"
    limit: Annotated[int, Meta(ge=1, le=MAX_LIMIT, description="100 by default, and no limit for CSV.")] | UnsetType = (
        UNSET
    )
    after: Annotated[str | UnsetType, Meta(description="The `next` of the previous page.")] = UNSET
    status: list[CallStatus] | UnsetType = UNSET
    end_reason: list[EndReason] | UnsetType = UNSET
    agent: str | UnsetType = UNSET
    q: Annotated[str, Meta(max_length=MAX_QUERY_CHARS, description="Words in the transcript.")] | UnsetType = UNSET
    direction: Literal["inbound", "outbound"] | UnsetType = UNSET
    from_: str | UnsetType = field(default=UNSET, name="from")
    to: str | UnsetType = UNSET
    since: Annotated[datetime | UnsetType, Meta(description="The earliest start time.")] = UNSET
    until: Annotated[datetime | UnsetType, Meta(description="The exclusive upper bound of the start time.")] = UNSET
    turns: bool = True


def parse_query(parameters: MultiMapping[str]) -> tuple[CallQuery, str]:
    """Return the query and the format of the response."""
    # An empty cursor is not a filter. It selects the first page.
    parameters = MultiDict(item for item in parameters.items() if item != ("after", ""))
    choices = {"status": get_args(CallStatus), "end_reason": list(EndReason)}
    values = parse_query_parameters(parameters, get_field_names(CallListParameters), repeatable=choices)
    response_format = _parse_choice("format", values.get("format", "json"), ("json", "csv"))
    default_limit = sys.maxsize if response_format == "csv" else DEFAULT_LIMIT
    filters: dict[str, Collection[str]] = {
        name: [_normalize_party(values[name])] for name in ("from", "to") if name in values
    }
    if "agent" in values:
        filters["agent"] = [values["agent"].strip()]
    if "direction" in values:
        filters["direction"] = [_DIRECTIONS[_parse_choice("direction", values["direction"], _DIRECTIONS)]]
    for name in choices.keys() & values.keys():
        filters[name] = {_parse_choice(name, value, choices[name]) for value in values[name].split(",")}
    before = Cursor(_parse_timestamp("until", values["until"]) if "until" in values else math.inf, "")
    query = CallQuery(
        limit=parse_count("limit", values["limit"], MAX_LIMIT) if "limit" in values else default_limit,
        filters=filters,
        phrases=_parse_words(values["q"]) if "q" in values else (),
        since=_parse_timestamp("since", values["since"]) if "since" in values else -math.inf,
        before=min(before, _parse_cursor(values["after"])) if "after" in values else before,
        with_turns=_parse_choice("turns", values.get("turns", "true"), ("true", "false")) == "true",
    )
    return query, response_format


def format_cursor(cursor: Cursor) -> str:
    return f"{cursor.started_at:.6f}_{cursor.call_id}"


def _parse_cursor(cursor: str) -> Cursor:
    if not (parts := re.fullmatch(r"([0-9]{1,12}\.[0-9]{6})_(.+)", cursor)):
        raise InvalidFieldError("after", "after must be the `next` of an earlier page.")
    return Cursor(float(parts[1]), parts[2])


def _parse_words(text: str) -> list[Phrase]:
    if len(text) > MAX_QUERY_CHARS:
        raise InvalidFieldError("q", f"q may have at most {MAX_QUERY_CHARS} characters.")
    if not (phrases := parse_phrases(text)):
        raise InvalidFieldError("q", "q must contain a letter or a digit.")
    return phrases


def _parse_choice(name: str, value: str, choices: Collection[str]) -> str:
    if (value := value.strip().lower()) not in choices:
        raise InvalidFieldError(name, f"{name} must be one of: {', '.join(choices)}.")
    return value


def _normalize_party(text: str) -> str:
    """Restore an unescaped +, which arrives as a space, and normalize the number."""
    with suppress(InvalidFieldError):
        return normalize_destination("", re.sub(r"^ (?=\d)", "+", text))
    return text


def _parse_timestamp(name: str, text: str) -> float:
    try:
        parsed = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (?=\d)", r"\1+", text))
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise InvalidFieldError(name, f"{name} must be a date or time such as 2027-01-02T10:00:00Z.") from None
