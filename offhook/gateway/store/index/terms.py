"""Derives what the index holds about a call: terms to find it by, and facets to count it by."""

import math
import zlib
from collections.abc import Iterator
from typing import Literal

from msgspec.json import decode, encode

from offhook.gateway.calls.end_reasons import END_POLICIES
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.store.index.words import iter_ngrams, split_tokens

REPLY_BUCKET_RATIO = 1.04  # A bucket's midpoint is within 2% of each of its values.
MAX_OUTCOME_FIELDS = 20

FacetKind = Literal["agent", "status", "end_reason", "failure", "outcome_true", "outcome_false", "reply_ms"]


def hash_word(ngram: str) -> bytes:
    """Terms can collide, so a match in the index must be confirmed against the record."""
    return zlib.crc32(ngram.encode(errors="replace")).to_bytes(4)


def hash_field(name: str, value: str) -> bytes:
    return hash_word(f"{name}={value}")


def get_filter_fields(record: CallRecord) -> dict[str, str]:
    """Return the fields that a query can filter by, under their names in the API."""
    return {
        "from": record.from_,
        "to": record.to,
        "direction": record.direction,
        "agent": record.agent,
        "status": record.status,
        "end_reason": record.end_reason or "",
    }


def list_turn_texts(record: CallRecord) -> list[str]:
    return [turn.get("text", "") for turn in record.turns]


def collect_terms(record: CallRecord) -> set[bytes]:
    ngrams = {ngram for text in list_turn_texts(record) for ngram in iter_ngrams(split_tokens(text))}
    return {*map(hash_word, ngrams), *(hash_field(*field) for field in get_filter_fields(record).items())}


def encode_facets(record: CallRecord) -> bytes:
    """Return one line for each facet of a finished call."""
    return b"\n".join(map(encode, _iter_facets(record)))


def decode_facet(facet: bytes) -> tuple[FacetKind, str]:
    return decode(facet, type=tuple[FacetKind, str])


def _iter_facets(record: CallRecord) -> Iterator[tuple[FacetKind, str]]:
    assert record.end_reason
    yield "agent", record.agent
    yield "status", record.status
    yield "end_reason", record.end_reason
    if record.status == "failed" or not END_POLICIES[record.end_reason].is_normal:
        yield "failure", record.end_reason
    # Other types of field can hold what a caller said, and have too many values to count.
    flags = [(name, value) for name, value in (record.outcome or {}).items() if isinstance(value, bool)]
    for name, value in flags[:MAX_OUTCOME_FIELDS]:
        yield "outcome_true" if value else "outcome_false", name
    for turn in record.turns:
        if turn.get("delay_ms") and turn.get("first_audio_ms") is not None:
            bucket = round(math.log(max(1, sum(turn["delay_ms"].values())), REPLY_BUCKET_RATIO))
            yield "reply_ms", str(round(REPLY_BUCKET_RATIO**bucket))
