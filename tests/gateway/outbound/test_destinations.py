import phonenumbers
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.errors import InvalidFieldError, OffhookError
from offhook.gateway.outbound.destinations import AllowList, DestinationNotAllowedError, normalize_destination


@pytest.mark.parametrize(
    ("allowed", "own_number", "accepted", "rejected"),
    [
        ([], "+12025550100", ["+14155550142", "+18005550199"], ["+18765550142", "+19005550199", "+442079460000"]),
        ([], "+442079460000", ["+442079460001"], ["+449098790000", "+447640123456", "sip:desk@a.example.com"]),
        ([], "sip:+18765550100@a.example.com", [], ["+18765550142"]),
        (
            ["+44 20", "PBX.example.com"],
            "+12025550100",
            ["+442079460000", "SIP:a@pbx.example.com:5061?X-A=1"],
            ["+12025550142"],
        ),
        (["pbx.example.com"], "+12025550100", ["+12025550142"], ["sip:pbx.example.com@other.example.com"]),
        (["*"], "", ["+18765550142", "sip:a@b.example.com"], ["+19005550199", "+881612345678"]),
        (["*", "+1900"], "", ["+19005550199", "+442079460000"], ["+449098790000"]),
        (["+1"], "+12025550100", ["+14165550142", "+17875550142", "+18005550199"], ["+19005550199", "+18765550142"]),
        (["+1"], "+18765550100", ["+18765550142"], ["+12685550142"]),
        (["+19", "+18"], "+12025550100", ["+19175550142"], ["+19005550199", "+18765550142"]),
        (["+1", "+1900", "+1876"], "+12025550100", ["+19005550199", "+18765550142"], ["+15005550199"]),
        (["+447", "+449"], "", ["+447400123456", "+449098790000"], ["+447012345678", "+447640123456"]),
        (["+8"], "", ["+81312345678", "+80012345678"], ["+881612345678", "+870301234567"]),
        (["+881"], "", ["+881612345678"], []),
        (
            ["pbx.example.com"],
            "",
            ["sip:+442079460000@pbx.example.com", "sip:900@pbx.example.com"],
            [f"sip:{user}@pbx.example.com" for user in ("+19005550199", "%2B1-900-555-0199", "00449098790000")],
        ),
    ],
)
def test_allow_list_rules(allowed, own_number, accepted, rejected):
    for to in accepted:
        AllowList(allowed).check_destination(normalize_destination("to", to), own_number)
    for to in rejected:
        with pytest.raises(DestinationNotAllowedError):
            AllowList(allowed).check_destination(normalize_destination("to", to), own_number)


def test_country_code_allows_no_premium_number_but_the_number_itself_does():
    for region in phonenumbers.SUPPORTED_REGIONS:
        if example := phonenumbers.example_number_for_type(region, phonenumbers.PhoneNumberType.PREMIUM_RATE):
            to = phonenumbers.format_number(example, phonenumbers.PhoneNumberFormat.E164)
            AllowList([to]).check_destination(to, to)
            with pytest.raises(DestinationNotAllowedError, match="premium-rate"):
                AllowList([f"+{example.country_code}"]).check_destination(to, to)


@pytest.mark.parametrize(
    "text", ["\u202a+1\xa0202\u2011555\u20130142\u202c", "＋１（２０２）５５５－０１４２", "+1.202\u2212555.0142"]
)
def test_pasted_number_is_normalized(text):
    assert normalize_destination("to", text) == "+12025550142"


def test_allow_list_rejects_prefix_without_plus():
    with pytest.raises(OffhookError, match="'44'"):
        AllowList(["44"])


@given(
    st.lists(
        st.sampled_from(["sip:", "a", "@", "b.com", ";maddr=c", "?X-A=", "&", "\r\n", "<", "+1202", "5550142", " "])
    )
)
def test_normalized_destination_names_one_host(parts):
    try:
        to = normalize_destination("to", "".join(parts))
    except InvalidFieldError:
        return
    assert (
        to == normalize_destination("to", to)
        and to.count("@") <= 1
        and not set(to) & set("\r\n< ")
        and "maddr" not in to
    )
