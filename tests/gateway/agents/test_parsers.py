"""Parsers accept their input, or raise the error type that their callers expect."""

import json
from contextlib import suppress
from xml.etree.ElementTree import fromstring
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.call.config import CallConfig
from offhook.errors import OffhookError
from offhook.gateway.agents.llm.chunks import parse_chunk
from offhook.gateway.agents.relay import messages
from offhook.gateway.agents.relay.attributes import parse_call_config
from offhook.gateway.api.bodies import parse_object
from offhook.gateway.api.errors import ApiError
from offhook.gateway.carriers.twilio import twiml
from offhook.gateway.carriers.webhook import markup

EDGE_CASE_JSON = [
    "null",
    "true",
    "-1",
    "1e999",
    "9" * 5000,
    '""',
    '"a"',
    '"\\ud800"',
    '"\xff"',
    "{}",
    "[" * 9000,
    "[{}]",
]
FIELDS = ["token", "last", "lang", "source", "loop", "digits", "speed", "handoffData", "choices", "error", "other"]


@st.composite
def json_messages(draw):
    kind = draw(st.sampled_from(["text", "play", "sendDigits", "language", "voice", "end", "x" * 999]))
    fields = draw(st.dictionaries(st.sampled_from(FIELDS), st.sampled_from(EDGE_CASE_JSON), max_size=2))
    text = ", ".join(f'"{name}": {value}' for name, value in {"type": json.dumps(kind), **fields}.items())
    return f"{{{text}}}".encode("latin-1")[: draw(st.none() | st.integers(0, 60))]


@given(json_messages())
def test_json_parsers_raise_short_expected_errors(message):
    for parse, expected_error in (
        (messages.parse_message, ValueError),
        (parse_object, ApiError),
        (parse_chunk, ()),
    ):
        try:
            parse(message)
        except expected_error as error:
            assert len(str(error)) < 300


@given(st.text() | st.text("09٣²", max_size=400))
def test_speech_timeout_is_clamped_to_twilio_range(value):
    assert 0.6 <= parse_call_config({"speechTimeout": value}, CallConfig(end_of_turn_s=1)).end_of_turn_s <= 5


def format_element(tag, attributes, children):
    formatted = "".join(f" {name}={quoteattr(value)}" for name, value in attributes.items())
    return f"<{tag}{formatted}>{''.join(children)}</{tag}>"


VERBS = st.recursive(
    st.sampled_from(["next", "&lt;Hangup/&gt;", "<![CDATA[<&]]>", "//[", "é&#13;"]),
    lambda verbs: st.builds(
        format_element,
        st.sampled_from(["Connect", "ConversationRelay", "Gather", "Redirect", "Play", "amazon:effect"]),
        st.dictionaries(st.sampled_from(["action", "method", "url", "referUrl"]), st.text('a/:["<& ', max_size=4)),
        st.lists(verbs, max_size=3),
    ),
    max_leaves=8,
)


@given(st.lists(VERBS, max_size=3))
def test_rewritten_twiml_is_well_formed_and_proxied(verbs):
    document = twiml.parse_document(format_element("Response", {}, verbs).encode())
    if rest := twiml.extract_relay(document)[1]:
        assert len(twiml.parse_document(rest.encode()))
    with suppress(ValueError):  # The URL is invalid.
        twiml.rewrite_urls(document, "https://app.test/a", lambda _, url, method: f"gateway {method}")
        for element in twiml.parse_document(markup.serialize_document(document).encode()).iter():
            target = element.text if element.tag == "Redirect" else element.get("action")
            assert element.tag == "Play" or target in (None, "gateway GET", "gateway POST")


@given(st.text(st.characters(max_codepoint=0x100) | st.sampled_from("\ud800\uffff")))
def test_plain_text_is_escaped_in_twiml(text):
    [say] = fromstring(markup.serialize_document(markup.build_response("Say", text)))
    assert not len(say) and list(filter(str.isalnum, say.text or "")) == list(filter(str.isalnum, text))


def test_twiml_allows_max_depth_and_rejects_declarations():
    depth = twiml.MAX_ELEMENTS - 1
    assert markup.serialize_document(
        twiml.parse_document(b"<!DOCTYPE Response><Response>%b</Response>" % (b"<a>" * depth + b"</a>" * depth))
    )
    with pytest.raises(OffhookError, match="DOCTYPE"):
        twiml.parse_document(b'<!DOCTYPE Response [<!ENTITY a "<Say/><Say/>">]><Response>&a;</Response>')
