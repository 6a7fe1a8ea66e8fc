import asyncio
import json

import pytest

from offhook.gateway.agents.tools.keypad import PrivateKeypad

CARD = "4539148803436467"


async def enter_keys(keys, length=None):
    keypad = PrivateKeypad()
    entry = asyncio.create_task(keypad.collect_digits("n", length))
    await asyncio.sleep(0)
    assert all(keypad.handle_key(key) for key in keys)
    assert await entry == "[[n]]"
    return keypad


@pytest.mark.parametrize(("keys", "length"), [("1234#", None), ("#99*1234#", None), ("123456#", 4), ("1234#", 8)])
async def test_entry_ends_at_its_length_or_pound(keys, length):
    keypad = await enter_keys(keys, length)
    assert keypad.substitute_digits({"a": ["pin [[n]]", 1]}) == {"a": ["pin 1234", 1]}


@pytest.mark.parametrize(
    ("digits", "echo", "expected"),
    [
        (CARD, f"paid with {CARD}.", "paid with [[n]]."),
        (CARD, "4539 1488-0343%206467", "[[n]]"),
        (CARD, ", ".join(CARD), "[[n]]"),
        (CARD, "ending 6467, on 2030-01-31", "ending [[n]], on 2030-01-31"),
        (CARD, "453914******6467", "[[n]]******[[n]]"),
        (CARD, f"ref 00{CARD[:-1]}", "ref [[n]]"),
        (CARD, json.dumps(["4539\xa01488\n0343\xa06467"]), '["[[n]]"]'),
        ("0042", '{"pin": 42, "total": 1420}', '{"pin": [[n]], "total": 1420}'),
        ("737", "code 737, order 27371", "code [[n]], order 27371"),
    ],
)
async def test_echo_is_redacted(digits, echo, expected):
    assert (await enter_keys(f"{digits}#")).redact_digits(echo) == expected
