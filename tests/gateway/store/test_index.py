"""Search and the overview, against a real Redis. The tests step the indexer themselves."""

import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from multidict import MultiDict
from redis.exceptions import ResponseError

from offhook.call.actions import CallerTurn, SaveTurn
from offhook.call.events import Ended, EndReason
from offhook.gateway.api.call_query import format_cursor, parse_query
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState, CallSummary, Lease
from offhook.gateway.store import schema, search
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.index import layout
from offhook.gateway.store.index.indexer import Indexer
from offhook.gateway.store.index.overview import compute_overview
from offhook.gateway.store.index.terms import hash_word
from offhook.gateway.store.index.words import contains_phrases, iter_ngrams, parse_phrases, split_tokens
from tests.compatibility.loader import restore_call

RETENTION_S = 3600
NOW = datetime.now(UTC)


def build_state(call_id, reason="caller_hung_up", **fields):
    record = CallRecord(id=call_id, **{"direction": "inbound", "from_": "+12025550142", "to": "+12025550100"} | fields)
    state = CallState(record, SessionConfig(call_id))
    return state.with_outcome(Ended(EndReason(reason))) if reason else state


async def write_call(redis, state, *turns, retention_s=RETENTION_S):
    fields = schema.encode_state(state)
    for index, turn in enumerate(turns):
        fields |= schema.encode_turn(index, CallerTurn(text=turn, at_ms=0) if isinstance(turn, str) else turn)
    await redis.eval(*schema.build_write_command(state, fields, retention_s))


async def index_calls(redis):
    while await Indexer(redis, RETENTION_S).index_batch():
        pass


async def find_ids(redis, **parameters):
    call_ids = []
    while True:
        page = search.CallPage(redis, parse_query(MultiDict(parameters))[0])
        call_ids += [record.id async for record in page.iter_records()]
        if not page.next_cursor:
            return call_ids
        parameters["after"] = format_cursor(page.next_cursor)


async def has_word(redis, word):
    return await redis.hexists(f"{layout.TERMS_PREFIX}0", hash_word(word))


async def list_index_keys(redis):
    return {key.decode().removeprefix(layout.KEY_PREFIX) for key in await redis.keys(f"{layout.KEY_PREFIX}*")}


@pytest.fixture
def forbid_scan(monkeypatch):
    monkeypatch.delattr(search, "_scan_records")


@pytest.mark.parametrize(
    ("text", "matching", "other"),
    [
        ("I'd like a REFUND, please.", ["refund", "Please refund", "I’d", "ｒｅｆｕｎｄ"], ["fund", "refund now"]),
        ("L’hôtel de Noël, sœur", ["hotel", "HÔTEL", "noe\u0308l", "soeur"], ["hote"]),
        ("Die Straße in Łódź, İstanbul", ["STRASSE", "lodz", "istanbul"], ["strase"]),
        ("Ещё раз, ΟΔΌΣ", ["еще", "οδος"], ["ра"]),
        ("我想去北京，京大的大学", ["北京", "想", "北京 大学"], ["北京大学", "京北"]),
        ("iPhoneのパスワードを3回", ["iphone", "ﾊﾟｽﾜｰﾄﾞ", "3回"], ["バスワード"]),
        ("예약을 취소해 주세요", ["예약", "취소"], ["약예"]),
        ("ต้องการจองโต๊ะ", ["จอง"], ["จาน"]),
        ("Call 202-555-0142 or ••••", ["0142", "555 0142"], ["014"]),
    ],
)
def test_matching_ignores_case_accents_and_spacing(text, matching, other):
    assert [query for query in matching + other if contains_phrases([text], parse_phrases(query))] == matching


@settings(max_examples=100)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from("北京ー예 a'é"), max_size=20))
def test_text_has_the_ngrams_of_each_of_its_parts(text):
    for part in text.split():
        phrases = parse_phrases(part)
        assert contains_phrases([text], phrases)
        assert {ngram for phrase in phrases for ngram in iter_ngrams(phrase)} <= set(iter_ngrams(split_tokens(text)))


async def test_filters_match_a_model_across_blocks_and_pending_calls(redis, forbid_scan, monkeypatch):
    monkeypatch.setattr("offhook.gateway.store.index.reader.FIRST_GROUP_BLOCKS", 1)
    rng = random.Random(0)
    await redis.set(f"{layout.KEY_PREFIX}slot_count", layout.BLOCK_SIZE - 50)
    calls = {}
    for step in range(220):
        call_id = f"CA{rng.randrange(150):03}"
        if rng.random() < 0.1:
            await CallStore(redis, RETENTION_S).delete_call(call_id)
            await redis.delete(*await redis.keys(f"{schema.TOMBSTONE_PREFIX}*"))
            calls.pop(call_id, None)
            continue
        reason = rng.choice([None, "caller_hung_up", "agent_failed", "agent_failed"])
        started_at = NOW - timedelta(seconds=int(call_id[2:]) * 7 % 40)  # Out of order, and with ties.
        state = build_state(call_id, reason, agent=rng.choice(["default", "sales"]), started_at=started_at)
        calls[call_id] = state.record, rng.sample(["red", "green", "blue", "北京"], 2)
        await write_call(redis, state, *calls[call_id][1])
        if step % 50 == 49:
            await index_calls(redis)
    assert await redis.zcard(layout.BLOCKS_KEY) == 2
    ordered = sorted(calls.values(), key=lambda call: (call[0].started_at, call[0].id), reverse=True)
    midpoint = NOW - timedelta(seconds=20)
    for parameters, predicate in [
        ({"q": "RED"}, lambda record, words: "red" in words),
        ({"q": "red 北京"}, lambda record, words: set(words) == {"red", "北京"}),
        ({"agent": "default"}, lambda record, words: record.agent == "default"),
        ({"status": "ringing"}, lambda record, words: not record.end_reason),
        ({"end_reason": "agent_failed,caller_hung_up"}, lambda record, words: record.end_reason),
        (
            {"status": "failed", "agent": "sales", "q": "blue"},
            lambda record, words: (record.status, record.agent) == ("failed", "sales") and "blue" in words,
        ),
        ({"to": "+12025550100", "since": midpoint.isoformat()}, lambda record, words: record.started_at >= midpoint),
        ({"direction": "inbound", "until": midpoint.isoformat()}, lambda record, words: record.started_at < midpoint),
    ]:
        expected = [record.id for record, words in ordered if predicate(record, words)]
        assert [] != await find_ids(redis, limit="7", turns="false", **parameters) == expected, parameters
    assert await find_ids(redis, q="red green blue") == await find_ids(redis, agent="nobody") == []


async def test_erased_and_expired_calls_leave_the_index(redis):
    await write_call(redis, build_state("CA1"), "shared first")
    await write_call(redis, build_state("CA2"), "shared second", retention_s=60)
    await index_calls(redis)
    assert all([0 < await redis.ttl(key) <= RETENTION_S + 1 for key in await redis.keys()])
    await CallStore(redis, RETENTION_S).delete_call("CA1")
    assert [await has_word(redis, word) for word in ("shared", "first", "second")] == [True, False, True]
    assert (await compute_overview(redis, 2, UTC)).total.calls == 1
    expiry_key = f"{layout.KEY_PREFIX}expiry"
    assert await redis.zscore(expiry_key, "CA2") == pytest.approx(await redis.expiretime("offhook:call:CA2"), abs=20)
    await redis.pexpire("offhook:call:CA2", 0)
    await redis.zadd(expiry_key, {"CA2": 1})
    await index_calls(redis)
    assert await list_index_keys(redis) == {"slot_count"} and not await redis.exists(schema.INDEX_KEY)


async def test_erasing_works_while_redis_is_out_of_memory(redis):
    await write_call(redis, build_state("CA1"), "first")
    await index_calls(redis)
    await write_call(redis, build_state("CA2"), "second")
    await redis.config_set("maxmemory", 1)
    with pytest.raises(ResponseError, match="memory"):
        await index_calls(redis)
    assert [await find_ids(redis, q=word) for word in ("first", "second")] == [["CA1"], ["CA2"]]
    await CallStore(redis, RETENTION_S).delete_call("CA1")
    assert not await has_word(redis, "first")


async def test_card_number_over_two_sessions_is_not_indexed(redis):
    await write_call(redis, build_state("CA1"), "My card is 4539 1488")
    await index_calls(redis)
    assert await has_word(redis, "4539")
    async with CallStore(redis, RETENTION_S).run_writer() as store:
        state = await store.get_state("CA1")
        store.save_state(state := state.with_lease(Lease("node"), status="in-progress", end_reason=None))
        await store.flush(20)
        while await has_word(redis, "4539"):  # The writer's own indexer may have claimed the call.
            await index_calls(redis)
        store.save_turn("CA1", SaveTurn(1, CallerTurn(text="0343 6467", at_ms=1)))
        store.save_state(state.with_outcome(Ended(EndReason.CALLER_HUNG_UP)))
        await store.flush(20)
        while not await has_word(redis, "card"):
            await index_calls(redis)
    for digits in ("4539", "1488", "0343", "6467"):
        assert not await has_word(redis, digits) and not await find_ids(redis, q=digits)


async def test_write_during_indexing_is_not_lost(redis, monkeypatch):
    async def read_then_write(*arguments):
        hashes = await schema.read_hashes(*arguments)
        await write_call(redis, build_state("CA1"), "new")
        return hashes

    await write_call(redis, build_state("CA1"), "old")
    with monkeypatch.context() as patch:
        patch.setattr("offhook.gateway.store.index.indexer.read_hashes", read_then_write)
        await index_calls(redis)
    await index_calls(redis)
    assert [await has_word(redis, word) for word in ("old", "new")] == [False, True]


async def test_first_release_records_are_found_before_and_after_backfill(redis, monkeypatch):
    call = (await restore_call(redis, "call_finished"))["response"]
    query = {"q": call["turns"][0]["text"].upper(), "agent": "default", "end_reason": call["end_reason"]}
    assert await find_ids(redis, **query) == [call["id"]]
    assert not (await compute_overview(redis, 1, UTC)).is_complete
    monkeypatch.delattr(search, "_scan_records")
    indexer = Indexer(redis, RETENTION_S)
    await indexer.reconcile_entries()
    await index_calls(redis)
    assert not await redis.exists(layout.PENDING_KEY) and await find_ids(redis, **query) == [call["id"]]
    await redis.delete(schema.get_call_key(call["id"]), schema.INDEX_KEY)  # As that release erases a call.
    await indexer.reconcile_entries()
    assert await list_index_keys(redis) == {"slot_count"}


async def test_call_with_expired_lease_is_found_as_abandoned(redis, forbid_scan):
    await write_call(redis, build_state("CA1", None), "hello")
    assert await find_ids(redis, end_reason="abandoned") == []
    await redis.hset("offhook:call:CA1", "seen_at", time.time() - 61)
    assert await find_ids(redis, end_reason="abandoned", status="failed") == ["CA1"]
    await redis.zadd(layout.PENDING_KEY, {"CA1": 1})
    await index_calls(redis)
    assert (await compute_overview(redis, 2, UTC)).total.failures == {"abandoned": 1}


async def test_overview_counts_by_agent_and_local_day(redis):
    rng = random.Random(0)
    time_zone = ZoneInfo("Asia/Kathmandu")
    empty = await compute_overview(redis, 3, time_zone)
    assert (empty.total.calls, empty.agents, len(empty.days), empty.is_complete) == (0, {}, 3, True)
    await redis.set(f"{layout.KEY_PREFIX}slot_count", layout.BLOCK_SIZE - 20)
    calls = []
    for number in range(60):
        reason = rng.choice(["caller_hung_up", "agent_failed", "gateway_full"])
        started_at = NOW - timedelta(hours=rng.uniform(0, 100))
        state = build_state(f"CA{number}", reason, agent=rng.choice(["default", 'a\n"b']), started_at=started_at)
        delays = [rng.randrange(300, 3000)] * 2
        turns = [{"text": "", "first_audio_ms": 9, "delay_ms": {"agent": ms - 9, "synthesis": 9}} for ms in delays]
        await write_call(redis, state, *turns)
        calls.append((state.record, started_at.astimezone(time_zone).date(), delays))
    await index_calls(redis)
    for number, (record, _, _) in enumerate(calls):  # A summary arrives after the call has been indexed.
        summary = CallSummary("Summary.", {"booked": number % 3 == 0, "name": "Ada"})
        await CallStore(redis, RETENTION_S).set_fields(record.id, schema.encode_summary(summary))
    await index_calls(redis)

    def assert_statistics(statistics, predicate):
        selected = [call for call in calls if call[1] in overview.days and predicate(*call[:2])]
        reasons = Counter(record.end_reason for record, _, _ in selected)
        delays = [ms for call in selected for ms in call[2]]
        assert (statistics.calls, statistics.end_reasons) == (len(selected), reasons)
        assert statistics.failures == {name: count for name, count in reasons.items() if name != "caller_hung_up"}
        booked_count = sum(int(record.id[2:]) % 3 == 0 for record, _, _ in selected)
        outcomes = {name: (counts.true, counts.false) for name, counts in statistics.outcomes.items()}
        assert outcomes == ({"booked": (booked_count, len(selected) - booked_count)} if selected else {})
        assert statistics.reply_ms.count == len(delays)
        if delays:
            expected = np.percentile(delays, [50, 95], method="inverted_cdf")
            assert [statistics.reply_ms.p50, statistics.reply_ms.p95] == pytest.approx(expected, rel=0.025)

    overview = await compute_overview(redis, 3, time_zone)
    assert 20 < overview.total.calls < 60 and len(overview.agents) == 2
    assert_statistics(overview.total, lambda record, day: True)
    for agent, statistics in overview.agents.items():
        assert_statistics(statistics, lambda record, day, agent=agent: record.agent == agent)
    overview = await compute_overview(redis, 3, time_zone, "default")
    for date, statistics in overview.days.items():
        assert_statistics(statistics, lambda record, day, date=date: (record.agent, day) == ("default", date))
