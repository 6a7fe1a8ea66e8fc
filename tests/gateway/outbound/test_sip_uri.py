import pytest

from offhook.errors import InvalidFieldError
from offhook.gateway.outbound.sip_uri import SipUri


@pytest.mark.parametrize(
    ("text", "host", "headers"),
    [
        ("sip:pbx.example.com", "pbx.example.com", {}),
        ("sips:a&b=c,%23$@[::ffff:10.0.0.1]:5061;transport=tls;region=ie1", "[::ffff:10.0.0.1]:5061", {}),
        ("sip:a@b?User-to-User=0A%3Bencoding%3Dhex&X-A=", "b", {"User-to-User": "0A;encoding=hex", "X-A": ""}),
        ("sip:a@b?P-Called-Party-ID=%3Csip:c%40d%3E", "b", {"P-Called-Party-ID": "<sip:c@d>"}),
        ("sip:a@b?x-a.b=[1]/?+Zo%C3%AB&x-a.b=2", "b", {"x-a.b": "[1]/?+Zoë, 2"}),
        pytest.param(f"sip:{'a' * 248}@b?X-A={'1' * 1019}", "b", {"X-A": "1" * 1019}, id="longest"),
    ],
)
def test_valid_uri_is_parsed_and_round_trips(text, host, headers):
    uri = SipUri.parse("to", text)
    assert (str(uri), uri.host_and_port, uri.headers) == (text, host, headers)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sip:a@b\r\nRoute: c", "not a SIP URI"),
        ("sip:a@b>;method=BYE", "not a SIP URI"),
        ("sip:a@b;maddr=c", "not a SIP URI"),
        ("sip:c;a@b", "not a SIP URI"),
        ("sip:c?a@b", "not a SIP URI"),
        ("sip:100%@b", "not a SIP URI"),
        ("sip:a@b:65536", "not a SIP URI"),
        ("sip:a@b?User-to-User=0A;encoding=hex", "percent-escaped"),
        ("sip:a@b?X-A=1%0D%0ARoute:c", "not one line"),
        ("sip:a@b?Route=c", "cannot have the header Route"),
        ("sip:a@b?x-twilio-callsid=c", "other than X-Twilio"),
        pytest.param(f"sip:{'a' * 249}@b", "too long", id="long address"),
        pytest.param(f"sip:a@b?X-A={'1' * 1020}", "too long", id="long headers"),
    ],
)
def test_invalid_uri_error_names_cause(text, cause):
    with pytest.raises(InvalidFieldError, match=cause):
        SipUri.parse("to", text)
