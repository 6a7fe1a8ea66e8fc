"""The format of a call in Redis, and its mapping to the types in `calls/`.

A call is one hash with these fields: `format`, `call` (the record without its turns), one `turn:N` per turn, `plan`
(the session config), `custody` (the lease), `epoch`, `seen_at` (the time of the last write) and `recording_url`.
A tool call is `tool:ID:request` and then `tool:ID:result`, so that neither can overwrite the other. `summary` holds the
summary and the outcome.
Two sorted sets index the calls: INDEX_KEY has all of them by start time, and DUE_KEY has those whose end is not yet
reported, by lease expiry. Every write also queues the call for the search index, in `index/`.

A call that was taken from its owner also has `fenced_at:EPOCH`, the time at which that happened, and a
`late:EPOCH:turn:N` for each turn that the former owner wrote afterwards. A deleted call leaves a tombstone, keyed by
the hash of its id, so that a former owner or a spool cannot write it again.
"""

import dataclasses
import hashlib
import math
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from msgspec import UNSET, DecodeError, Struct, UnsetType
from msgspec.json import decode, encode
from msgspec.structs import asdict, replace
from redis.asyncio import Redis

from offhook.call.events import Ended
from offhook.errors import OffhookError
from offhook.gateway.calls.session_config import CallInfo, DialRequest, RelayConfig, SessionConfig
from offhook.gateway.calls.state import LEASE_S, CallRecord, CallState, CallSummary, Lease, ToolCall
from offhook.gateway.store.card_numbers import MASK, mask_card_numbers
from offhook.gateway.store.compaction import REQUEST_KEY
from offhook.gateway.store.index.layout import MARK_PENDING_LUA, REMOVE_ENTRY_LUA

FORMAT = 1
CALL_PREFIX = "offhook:call:"
INDEX_KEY = "offhook:calls"
DUE_KEY = "offhook:due"
TOMBSTONE_PREFIX = "offhook:deleted:"
SUMMARY_FIELDS = (b"format", b"seen_at", b"call", b"custody", b"recording_url", b"plan", b"summary")

# Results of _WRITE_SCRIPT.
REFUSED = 0
WRITTEN = 1
INCOMPLETE = 2

HashFields = dict[bytes, bytes]

_CALL_INFO_FIELDS = {
    "From": "from_",
    "To": "to",
    "Direction": "direction",
    "CallStatus": "status",
    "CallerName": "caller_name",
    "ForwardedFrom": "forwarded_from",
    "AccountSid": "account_id",
    "ParentCallSid": "parent_call_id",
    "SipCallId": "sip_call_id",
}
_SIP_HEADER_PREFIX = "SipHeader_"

_WRITE_SCRIPT = f"""{MARK_PENDING_LUA}
local call, index, due, tombstone = unpack(KEYS)
local id, epoch, started_at, due_at, keep_ms, if_seen_at = unpack(ARGV, 1, 6)
if if_seen_at ~= '*' then
    if (redis.call('hget', call, 'seen_at') or '') ~= if_seen_at then return 0 end
elseif tonumber(redis.call('get', tombstone) or 0) >= tonumber(started_at) then
    return 0
elseif tonumber(redis.call('hget', call, 'epoch') or 0) > tonumber(epoch) then
    for at = 7, #ARGV, 2 do
        local name, value = ARGV[at], ARGV[at + 1]
        if string.find(name, '^turn:') and redis.call('hget', call, name) ~= value then
            redis.call('hset', call, 'late:' .. epoch .. ':' .. name, value)
            mark_pending(id, 0, keep_ms)
        end
    end
    return 0
end
for at = 7, #ARGV, 2 do redis.call('hset', call, ARGV[at], ARGV[at + 1]) end
redis.call('pexpire', call, keep_ms)
redis.call('zadd', index, started_at, id)
redis.call('zadd', due, due_at, id)
extend_ttls({{index, due}}, keep_ms)
mark_pending(id, due_at, keep_ms)
return redis.call('hexists', call, 'call') == 1 and 1 or 2
"""
# A script rather than a pipeline, for which the client spends more time on each response than on its record.
_READ_SCRIPT = """
local rows = {}
for index, key in ipairs(KEYS) do rows[index] = redis.call(ARGV[1], key, unpack(ARGV, 2)) end
return rows
"""
_SET_FIELDS_SCRIPT = f"""{MARK_PENDING_LUA}
if redis.call('exists', KEYS[1]) == 0 then return end
redis.call('hset', KEYS[1], unpack(ARGV, 2))
mark_pending(ARGV[1], 0, redis.call('pttl', KEYS[1]))
"""
# The DEL comes first, because Redis rejects a script for lack of memory only at its first write.
_DELETE_SCRIPT = f"""{REMOVE_ENTRY_LUA}
local call, index, due, tombstone, compaction_request = unpack(KEYS)
local id, now, keep_ms = unpack(ARGV)
redis.call('del', call)
redis.call('zrem', index, id)
redis.call('zrem', due, id)
remove_entry(id)
redis.call('set', tombstone, now, 'px', keep_ms)
redis.call('incr', compaction_request)
"""


class UnknownFormatError(OffhookError):
    pass


class _StoredConfig(Struct, kw_only=True):
    call_id: str
    webhook: dict[str, str] = {}
    relay: RelayConfig | None = None
    afterwards: tuple[str, str] | None = None
    order: DialRequest | None = None
    resumed: str | None = None
    caller_language: str | None = None
    stream_id: str = ""
    session_id: str = ""
    action_ticket: str | UnsetType = UNSET
    transfer_summary: str | UnsetType = UNSET


class _StoredPendingCall(Struct):
    record: CallRecord
    plan: _StoredConfig
    custody: Lease
    epoch: int
    lapsed_at: datetime | None


def get_call_key(call_id: str) -> str:
    return CALL_PREFIX + call_id


def get_tombstone_key(call_id: str) -> str:
    return TOMBSTONE_PREFIX + hashlib.sha256(call_id.encode()).hexdigest()[:32]


def encode_state(state: CallState) -> HashFields:
    """Encode all that has no field of its own. Card numbers in free text are masked."""
    record = replace(
        state.record,
        turns=[],
        tool_calls=[],
        # The others are stored in the config.
        parameters={name: text for name, text in state.record.parameters.items() if MASK in text},
        summary=None,
        outcome=None,
        **_mask_free_text(state.record),
    )
    expiry_outcome = dataclasses.replace(state.lease.expiry_outcome, **_mask_free_text(state.lease.expiry_outcome))
    return {
        b"call": encode(record),
        b"plan": encode_config(state.config),
        b"custody": encode(replace(state.lease, expiry_outcome=expiry_outcome)),
        b"epoch": encode(state.epoch),
    }


def decode_state(fields: Mapping[Any, Any]) -> CallState | None:
    """Return None if there is no call, or raise UnknownFormatError."""
    if (version := fields.get(b"format", encode(FORMAT))) != encode(FORMAT):
        name = version[:20].decode(errors="replace")
        raise UnknownFormatError(f"The call is stored in format {name}; this release reads format {FORMAT}.")
    try:
        return _decode_format_1(fields) if b"call" in fields else None
    except (DecodeError, ValueError, KeyError, TypeError) as error:
        raise UnknownFormatError(f"This release cannot decode the stored call: {error!r}.") from error


async def read_hashes(redis: Redis, call_ids: Iterable[str], with_turns: bool = True) -> list[HashFields]:
    """Return the fields of each call, which are empty if it does not exist."""
    keys = list(map(get_call_key, call_ids))
    command = [b"hgetall"] if with_turns else [b"hmget", *SUMMARY_FIELDS]
    rows: Any = await redis.eval(_READ_SCRIPT, len(keys), *keys, *command)
    if with_turns:
        return [dict(zip(row[::2], row[1::2], strict=True)) for row in rows]
    return [{name: value for name, value in zip(SUMMARY_FIELDS, row, strict=True) if value} for row in rows]


def encode_fence(epoch: int) -> HashFields:
    """Encode that the owner at `epoch` loses the call now."""
    return {b"fenced_at:%d" % epoch: encode(time.time())}


def encode_turn(index: int, turn: object) -> HashFields:
    return {b"turn:%d" % index: encode(turn)}


def get_tool_result_field(tool_call_id: str) -> bytes:
    return f"tool:{tool_call_id}:result".encode()


def encode_tool_call(tool_call: ToolCall) -> HashFields:
    """Card numbers are masked."""
    arguments = decode(mask_card_numbers(encode(tool_call.arguments).decode()))
    if tool_call.result is None:
        return {f"tool:{tool_call.id}:request".encode(): encode(replace(tool_call, arguments=arguments))}
    masked = replace(tool_call, arguments=arguments, result=mask_card_numbers(tool_call.result))
    return {get_tool_result_field(tool_call.id): encode(masked)}


def encode_summary(summary: CallSummary) -> HashFields:
    return {b"summary": encode(summary)}


def encode_config(config: SessionConfig) -> bytes:
    return encode(_to_stored_config(config))


def decode_config(data: bytes | str) -> SessionConfig:
    return _from_stored_config(decode(data, type=_StoredConfig))


def encode_pending_call(state: CallState) -> bytes:
    """Encode, as one value, the state of an outbound call that has no id yet."""
    config = _to_stored_config(state.config)
    return encode(_StoredPendingCall(state.record, config, state.lease, state.epoch, state.expired_at))


def decode_pending_call(data: bytes) -> CallState:
    stored = decode(data, type=_StoredPendingCall)
    return CallState(stored.record, _from_stored_config(stored.plan), stored.custody, stored.epoch, stored.lapsed_at)


def decode_call_info(fields: Mapping[str, str]) -> CallInfo:
    """Ignore unknown names, so that nothing else in `fields`, such as a caller's digits, is ever stored."""
    return CallInfo(
        **{attribute: fields.get(name) for name, attribute in _CALL_INFO_FIELDS.items()},
        sip_headers={
            name.removeprefix(_SIP_HEADER_PREFIX): value
            for name, value in fields.items()
            if name.startswith(_SIP_HEADER_PREFIX)
        },
    )


def add_write_metadata(fields: HashFields) -> HashFields:
    return fields | {b"format": encode(FORMAT), b"seen_at": encode(time.time())}


def build_write_command(
    state: CallState, fields: HashFields, retention_s: float, if_seen_at: bytes = b"*"
) -> tuple[Any, ...]:
    """Return the arguments of an EVAL that writes `fields` and renews the lease.

    With `if_seen_at`, the script returns REFUSED if the stored `seen_at` differs. Without it, the script returns
    REFUSED if the call was deleted, or if the stored epoch is higher, in which case it keeps the turns as late turns.
    It returns INCOMPLETE if Redis has lost the rest of the call.
    """
    record = state.record
    keys = _get_keys(record.id)
    due_at = time.time() + state.lease.duration_s
    ttl_ms = round(1000 * (state.lease.duration_s + retention_s))
    arguments = record.id, state.epoch, record.started_at.timestamp(), due_at, ttl_ms, if_seen_at
    pairs = [part for pair in add_write_metadata(fields).items() for part in pair]
    return _WRITE_SCRIPT, len(keys), *keys, *arguments, *pairs


def build_set_fields_command(call_id: str, fields: HashFields) -> tuple[Any, ...]:
    """Return the arguments of an EVAL that writes `fields`, unless the call does not exist."""
    return _SET_FIELDS_SCRIPT, 1, get_call_key(call_id), call_id, *(part for pair in fields.items() for part in pair)


def build_delete_command(call_id: str, retention_s: float) -> tuple[Any, ...]:
    """Return the arguments of an EVAL that deletes a call in any format, even if Redis is out of memory."""
    keys = *_get_keys(call_id), REQUEST_KEY
    return _DELETE_SCRIPT, len(keys), *keys, call_id, time.time(), round(1000 * (LEASE_S + retention_s))


def _get_keys(call_id: str) -> tuple[str, ...]:
    return get_call_key(call_id), INDEX_KEY, DUE_KEY, get_tombstone_key(call_id)


def _mask_free_text(source: CallRecord | Ended) -> dict[str, Any]:
    return {name: (text := getattr(source, name)) and mask_card_numbers(text) for name in ("error", "handoff_data")}


def _merge_late_turns(record: CallRecord, fields: Mapping[Any, Any]) -> None:
    """Add the turns that a former owner could write only after another node had reused their indexes."""
    names = [name.split(b":") for name in fields if name.startswith(b"late:")]
    call_started_at = (record.answered_at or record.started_at).timestamp()
    turns = record.turns
    for parts in sorted(names, key=lambda parts: (int(parts[1]), int(parts[3]))):
        late_turn = decode(fields[b":".join(parts)])
        if call_started_at + late_turn["at_ms"] / 1000 > float(fields.get(b"fenced_at:" + parts[1], math.inf)):
            continue  # The caller had left that node, so this turn was never part of the call.
        keys = [(turn["at_ms"], turn["role"]) for turn in turns]
        if (key := (late_turn["at_ms"], late_turn["role"])) in keys:
            turns[keys.index(key)] = late_turn
        else:
            turns.insert(sum(at_ms <= late_turn["at_ms"] for at_ms, _ in keys), late_turn)


def _decode_format_1(fields: Mapping[Any, Any]) -> CallState:
    turns = sorted((int(name[5:]), value) for name, value in fields.items() if name.startswith(b"turn:"))
    record = decode(fields[b"call"], type=CallRecord)
    record.turns.extend(decode(value) for _, value in turns)
    _merge_late_turns(record, fields)
    if url := fields.get(b"recording_url"):  # A separate field, because any node may receive it at any time.
        record = replace(record, recording_url=url.decode())
    config = decode_config(fields[b"plan"]) if b"plan" in fields else SessionConfig(record.id, session_id="")
    # A result's field sorts after its request's, and so replaces it.
    tool_calls = (decode(fields[name], type=ToolCall) for name in sorted(fields) if name.startswith(b"tool:"))
    record = replace(
        record,
        tool_calls=list({tool_call.id: tool_call for tool_call in tool_calls}.values()),
        parameters=(config.dial_request.parameters if config.dial_request else {}) | record.parameters,
        **(asdict(decode(fields[b"summary"], type=CallSummary)) if b"summary" in fields else {}),
    )
    lease = decode(fields.get(b"custody", b"{}"), type=Lease)
    written_at = float(fields[b"seen_at"])
    has_expired = not record.end_reason and written_at + lease.duration_s < time.time()
    expired_at = datetime.fromtimestamp(written_at, UTC) if has_expired else None
    return CallState(record, config, lease, int(fields.get(b"epoch", 0)), expired_at)


def _encode_call_info(info: CallInfo) -> dict[str, str]:
    fields = {name: getattr(info, attribute) for name, attribute in _CALL_INFO_FIELDS.items()}
    headers = {_SIP_HEADER_PREFIX + name: value for name, value in info.sip_headers.items()}
    return {name: value for name, value in fields.items() if value is not None} | headers


def _to_stored_config(config: SessionConfig) -> _StoredConfig:
    return _StoredConfig(
        call_id=config.call_id,
        webhook=_encode_call_info(config.call_info),
        relay=config.relay,
        afterwards=config.continuation,
        order=config.dial_request,
        resumed=config.resume_reason,
        caller_language=config.caller_language,
        stream_id=config.stream_id,
        session_id=config.session_id,
        action_ticket=config.action_ticket or UNSET,
        transfer_summary=config.transfer_summary or UNSET,
    )


def _from_stored_config(stored: _StoredConfig) -> SessionConfig:
    return SessionConfig(
        call_id=stored.call_id,
        call_info=decode_call_info(stored.webhook),
        relay=stored.relay,
        continuation=stored.afterwards,
        dial_request=stored.order,
        resume_reason=stored.resumed,
        caller_language=stored.caller_language,
        stream_id=stored.stream_id,
        session_id=stored.session_id,
        action_ticket=stored.action_ticket or "",
        transfer_summary=stored.transfer_summary or "",
    )
