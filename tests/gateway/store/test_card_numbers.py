import json
import logging
from itertools import pairwise

import pytest
import structlog
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from offhook.cli.logs import configure_logs
from offhook.gateway.store.card_numbers import mask_card_numbers
from offhook.gateway.store.transcript_masker import TranscriptMasker
from offhook.language_codes import CODES
from offhook.text.numerals import spell_number
from tests.support.gateway import wait_until

VISA = "4539148803436467"
TEST_CARDS = [VISA, "4222222222222", "5555555555554444", "2223003122003222", "378282246310005", "30569309025904"]
TEST_CARDS += ["6011111111111117", "3530111333300000", "6205500000000000004"]


def mask_conversation(*texts):
    """Return the final text of each turn. The caller has the even turns."""
    masker = TranscriptMasker()
    turns = {}
    for index, text in enumerate(texts):
        turns |= masker.add_turn(index, {"role": ("caller", "agent")[index % 2], "text": text}).turns
    return [turns[index]["text"] for index in range(len(texts))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"It is {VISA}.", "It is ••••••••••••••••."),
        ("4539-1488-0343-6467, expiry 12/29", "••••-••••-••••-••••, expiry 12/29"),
        ("4539, uh, 1488. 0343 and then 6467 12 29", "••••, uh, ••••. •••• and then •••• 12 29"),
        ("4539 4539 1488 0343 6467", "4539 •••• •••• •••• ••••"),
        ("3782 822463 10005 or 202-555-0142", "•••• •••••• ••••• or 202-555-0142"),
        ("453-914-8803-436467", "•••-•••-••••-••••••"),
        ("Forty-five thirty-nine, um, fourteen double eight, oh three 43, 6467", "•• ••, um, •• ••, • • ••, ••••"),
        ("four thousand one hundred and eleven, eleven eleven, 1111 1111", "••••, •• ••, •••• ••••"),
        ("卡号是四五三九幺四八八零三四三六四六七。", "卡号是••••••••••••••••。"),
        ("４５３９１４８８０３４３６４６７", "••••••••••••••••"),
        (
            f'{{"card": {VISA}, "note": "4539\\n1488 0343 6467"}}',
            '{"card":"' + "•" * 16 + '","note":"••••\\n•••• •••• ••••"}',
        ),
    ],
)
def test_card_number_is_masked(text, expected):
    assert mask_card_numbers(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Order 4539 1488 0343 6468 has a wrong check digit, and 1234567812345670 has no issuer.",
        "Call +49 151 2345 67899, or 453-914-8803, 436-467-1234.",
        "Tracking number 9400 1118 9922 3197 4284 90, IBAN DE89 3704 0044 0532 0130 00.",
        f"CA0f{VISA}9b2c",
        "The card ending in 6467 expires in 12/29, and one of two payments of $4539 is due.",
        '{ "at": 1798884000123, "ratio": 0.50, "name": "Zo\\u00eb" }',
    ],
)
def test_other_numbers_are_unchanged(text):
    assert mask_card_numbers(text) == text


@pytest.mark.parametrize("code", CODES.values())
@pytest.mark.parametrize("size", [1, 2])
def test_number_words_are_masked_in_every_language(code, size):
    digits = "4539148813436465"
    words = [spell_number(int(digits[offset : offset + size]), code) for offset in range(0, 16, size)]
    assert mask_card_numbers(", ".join(words).replace("\xad", "")) == ", ".join(["•" * size] * len(words))


@settings(max_examples=60)
@given(st.sampled_from(TEST_CARDS), st.sets(st.integers(1, 12), max_size=5), st.booleans(), st.booleans())
def test_card_number_is_masked_however_it_is_split_over_turns(card, offsets, as_words, is_read_back):
    bounds = [0, *sorted(offsets), len(card)]
    parts = [card[start:end] for start, end in pairwise(bounds)]
    if as_words:
        parts = [" ".join(spell_number(int(digit), "en") for digit in part) for part in parts]
    texts = [text for part in parts for text in (f"Then {part}.", f"I have {part}." if is_read_back else "Go on.")]
    assert "".join(mask_conversation(*texts)).count("•") == len(card) * (1 + is_read_back)


@settings(max_examples=100)
@given(st.lists(st.sampled_from(["4539", "one", "double", "hundred", "and", "²", "٣", "十", "-", '"', "\\", " ", "+"])))
def test_short_text_without_a_card_is_unchanged(parts):
    assert mask_card_numbers("".join(parts[:3])) == "".join(parts[:3])
    assert isinstance(mask_card_numbers("".join(parts)), str)


def test_parts_of_a_known_card_are_masked_except_its_last_four_digits():
    assert mask_conversation(
        "4539 1488 0348 6467",
        "That is not valid.",
        "The first four are 4539, my phone is 202-555-0142.",
        "One moment. Go on.",
        "The next twelve digits are 1488 0343 6467.",
        "So 4539 1488, ending in 6467, for order 77123?",
    ) == [
        "•••• •••• •••• ••••",
        "That is not valid.",
        "The first four are ••••, my phone is 202-555-0142.",
        "One moment. Go on.",
        "The next twelve digits are •••• •••• ••••.",
        "So •••• ••••, ending in 6467, for order 77123?",
    ]


def test_card_number_is_masked_across_sessions_and_in_heard():
    masker = TranscriptMasker([{"role": "agent", "text": "It is 4539 1488", "heard": "It is 4539 14"}])
    update = masker.add_turn(1, {"role": "agent", "text": "0343 6467, right?", "heard": "0343"})
    assert [(turn["text"], turn["heard"]) for _, turn in sorted(update.turns.items())] == [
        ("It is •••• ••••", "It is •••• ••"),
        ("•••• ••••, right?", "••••"),
    ]
    assert update.masks_saved_digits


def test_logs_are_masked(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    previous_config = structlog.get_config()
    configure_logs("WARNING")
    try:
        structlog.get_logger("offhook").error("failed", cause=f"Bad {VISA}", exc_info=ValueError(VISA))
        logging.getLogger("aiohttp").error("rejected %s", VISA)
    finally:
        structlog.configure(**previous_config)
    output = capsys.readouterr().err
    assert VISA not in output and [line.count("\\u2022") for line in output.splitlines()] == [32, 16]


async def test_records_and_events_are_masked_but_the_app_gets_its_handoff_data(start_gateway, app, redis_url, redis):
    events = []

    async def receive_event(request):
        events.append(await request.json())
        return web.Response()

    relay = f'<Connect action="/done"><ConversationRelay url="{app.ws_url}"/></Connect>'
    app.pages = {"/voice": f"<Response>{relay}</Response>", "/done": "<Response/>", "/events": receive_event}
    options = {"redis_url": redis_url, "twiml_url": f"{app.url}/voice", "events_url": f"{app.url}/events"}
    owner, other = [await start_gateway(**options) for _ in range(2)]
    handoff_data = json.dumps({"card": VISA})
    async with owner.create_call(via=[owner, owner, other]) as call:
        await app.send("text", token=VISA, last=True)
        await call.wait_for("playing")
        await owner.request_api("POST", f"/calls/{call.id}/interrupt")
        await app.send("end", handoffData=handoff_data)
        await call.wait_for("closed")
    await wait_until(lambda: events)
    assert app.requests[-1][2]["HandoffData"] == handoff_data
    assert (events[0]["turns"][0]["text"], json.loads(events[0]["handoff_data"])) == ("•" * 16, {"card": "•" * 16})
    assert VISA not in str(await redis.hgetall(f"offhook:call:{call.id}"))
