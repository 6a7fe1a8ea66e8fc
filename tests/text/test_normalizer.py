from itertools import pairwise, product
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offhook.text.languages import get_language_rules
from offhook.text.lexicon import Lexicon
from offhook.text.normalizer import TextNormalizer, normalize_text
from offhook.text.rewriter import LOOKAHEAD_CHARS
from tests.text.cases import CASES_BY_LANGUAGE

CASES = [
    (language, text, expected) for language, cases in CASES_BY_LANGUAGE.items() for text, expected in cases.items()
]
LEXICON = Lexicon({"Main St": "High Street", "Main": "Mane", "US": "U S", "5": "a handful", "元": "块"})


def join_text(segments):
    return "".join(segment.text for segment in segments)


def join_sentences(segments):
    marked = "".join(segment.text + "|" * segment.ends_sentence for segment in segments)
    return "|".join(filter(None, (sentence.strip() for sentence in marked.split("|"))))


def push_chunks(normalizer, chunks):
    return [segment for chunk in chunks for segment in normalizer.push(chunk)] + normalizer.push("", last=True)


def create_english_normalizer():
    return TextNormalizer("English", Lexicon())


@pytest.mark.parametrize(("language", "text", "expected"), CASES, ids=[text for _, text, _ in CASES])
def test_case_is_normalized_whole_and_by_character(language, text, expected):
    assert join_sentences(normalize_text(text, language, Lexicon())) == expected
    assert join_sentences(push_chunks(TextNormalizer(language, Lexicon()), text)) == expected


@pytest.mark.parametrize("language", [None, "ENGLISH", " english"])
def test_english_is_the_default_and_names_ignore_case(language):
    assert join_text(normalize_text("5%", language, Lexicon())) == "five percent"


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ("It is $4.¦75 today.", "It is four dollars and seventy-five cents today."),
        ("Born in 1984.¦ Right?", "Born in nineteen eighty-four.|Right?"),
        ("Dr.¦ Vell is free at 9:30 a.¦m. on Friday.", "Doctor Vell is free at nine thirty A M on Friday."),
        (
            "Call 415-555-¦0142, code 0245.",
            "Call four one five, five five five, zero one four two, code zero two four five.",
        ),
        ("*¦*Friday*¦*!¦\n- bring ID", "Friday!|bring ID"),
    ],
    ids=["price", "year", "abbreviations", "phone number", "markdown"],
)
def test_token_boundary_does_not_split_value(tokens, expected):
    assert join_sentences(push_chunks(create_english_normalizer(), tokens.split("¦"))) == expected


def test_chinese_is_emitted_at_full_stop_and_late_bracket_is_dropped():
    normalizer = TextNormalizer("Chinese", Lexicon())
    assert (
        join_sentences(normalizer.push("您好") + normalizer.push("。") + normalizer.push("订单已发货！"))
        == "您好。|订单已发货！"
    )
    assert normalizer.flush_timeout_s < 1
    assert normalizer.push("", last=True)[-1].ends_sentence
    assert normalizer.push("」", last=True) == []


def test_word_is_emitted_once_final():
    normalizer = create_english_normalizer()
    output = [
        join_text(normalizer.push(token)) for token in ["Sure", ",", " it ", "is", " $4", ".75", " to", "day", "!"]
    ]
    assert output == ["", "Sure,", " it", "", " is", "", " four dollars and seventy-five cents", "", " today!"]


@pytest.mark.parametrize(("language", "text", "_"), CASES, ids=[text for _, text, _ in CASES])
def test_no_case_blocks_later_sentences(language, text, _):
    for before in ("", "Okay. "):
        output = join_text(
            TextNormalizer(language, Lexicon()).push(
                f"{before}{text} and so on. We close at five. Then we all go home now"
            )
        )
        assert "We close at five" in output


def test_context_survives_flush():
    normalizer = create_english_normalizer()
    segments = normalizer.push("Your code is", last=True) + normalizer.push(" 4821.", last=True)
    assert [(segment.text, segment.ends_sentence) for segment in segments] == [
        ("Your code is", True),
        (" four eight two one.", True),
    ]


@pytest.mark.parametrize("text", ["Done.", "Done! 😊 ", '**"Done?"**', "好。」", "It is $4. ", "A list\n", "Go.</s>"])
def test_complete_sentence_has_short_flush_timeout(text):
    normalizer = create_english_normalizer()
    normalizer.push(text)
    assert normalizer.flush_timeout_s == 0.4


@pytest.mark.parametrize("text", ["", "Well,", "It is $4.", "Ask Dr. ", "At 9 a.", "Done. And", "Done. $", "Done. <br"])
def test_incomplete_sentence_has_long_flush_timeout(text):
    normalizer = create_english_normalizer()
    normalizer.push(text)
    assert normalizer.flush_timeout_s == 2


def test_break_becomes_pause_of_at_most_10_s():
    text = '<break time="1.5s"/>One<break time="250ms" /> two.<break strength="weak"/><break time="99s"/>'
    segments = normalize_text(text, "English", Lexicon())
    assert [(segment.text.strip(), segment.pause_s) for segment in segments] == [
        ("", 1.5),
        ("One", 0.25),
        ("two.", 0.2),
        ("", 10),
    ]


@pytest.mark.parametrize(
    ("text", "played", "source"),
    [
        ("**Friday**!\n- bring ID", "Friday!", "**Friday**!\n-"),
        ("**Friday**!\n- bring ID", "Friday! bring I", "**Friday**!\n- bring"),
        ("It is $4.75 today.", "It is four dollars and", "It is"),
        ("It is $4.75 today.", "It is four dollars and seventy-five cents", "It is $4.75"),
        ('Go <prosody rate="slow">slowly</prosody>', "Go slo", "Go"),
        ("您好。订单", "您好。订", "您好。订"),
    ],
)
def test_output_offset_maps_to_source_word_boundary(text, played, source):
    normalizer = create_english_normalizer()
    assert join_text(push_chunks(normalizer, text)).startswith(played)
    assert text[: normalizer.get_source_offset(len(played))].rstrip() == source


@pytest.mark.parametrize("unit", ["1", "<", "*", "[", "a", "1-", " ", "😊", "<sub alias='"])
def test_buffering_is_bounded(unit):
    text = unit * (5000 // len(unit))
    normalizer = TextNormalizer("English", LEXICON)
    normalizer.push(text)
    assert len(join_text(normalizer.push("", last=True))) < 2 * LOOKAHEAD_CHARS * len("one, ")


@st.composite
def generate_replies(draw):
    language = draw(st.sampled_from(["English"] * len(CASES_BY_LANGUAGE) + list(CASES_BY_LANGUAGE)))
    known = st.sampled_from(list(CASES_BY_LANGUAGE[language]))
    substrings = st.builds(lambda text, start, size: text[start % len(text) :][:size], known, *[st.integers(0, 40)] * 2)
    text = "".join(draw(st.lists(known | substrings | st.text("0159 .,:-/$%*_<\n", max_size=6) | st.text(max_size=3))))
    split_points = draw(st.lists(st.integers(0, len(text))) | st.just(range(len(text))))
    return language, [text[start:end] for start, end in pairwise([0, *sorted(split_points), None])]


@given(generate_replies())
def test_output_is_independent_of_chunking(reply):
    language, chunks = reply
    assert join_text(push_chunks(TextNormalizer(language, LEXICON), chunks)) == join_text(
        normalize_text("".join(chunks), language, LEXICON)
    )


@settings(max_examples=50)
@given(generate_replies())
def test_source_offsets_are_monotonic_and_complete(reply):
    language, chunks = reply
    normalizer = TextNormalizer(language, LEXICON)
    covered = [
        normalizer.get_source_offset(chars) for chars in range(len(join_text(push_chunks(normalizer, chunks))) + 1)
    ]
    assert covered == sorted(covered)
    assert covered[-1] == len("".join(chunks))


@settings(max_examples=30)
@given(generate_replies())
def test_prefix_index_does_not_change_output(reply):
    language = reply[0]
    text = "".join(reply[1])
    narrowed = join_text(normalize_text(text, language, LEXICON))
    with patch("offhook.text.rewriter.PREFIX_CHARS", 0):
        assert join_text(normalize_text(text, language, LEXICON)) == narrowed


@pytest.mark.parametrize("language", CASES_BY_LANGUAGE)
def test_rare_characters_share_complete_candidate_rules(language):
    rare = [*map(chr, range(0x80, 0x3100, 89)), *map(chr, range(0xFF00, 0x20000, 1999)), *"７\u2029\xadß"]
    _, markup, verbalizer = get_language_rules(language)
    for rule_set, before in product((markup, verbalizer), ("", "1")):
        assert rule_set.get_candidate_rules(f"{before}\U00020001") is rule_set.get_candidate_rules(f"{before}∫")
        for prefix in (before + character for character in rare):
            matching_rules = {
                rule for rule in rule_set.get_candidate_rules(before) if rule.pattern.match(prefix, partial=True)
            }
            assert matching_rules <= {*rule_set.get_candidate_rules(prefix)}, prefix


def test_long_word_maps_to_source_in_bounded_spans():
    normalizer = create_english_normalizer()
    normalizer.push("a" * 1000, last=True)
    assert normalizer.get_source_offset(450) == 400


MALFORMED_FRAGMENTS = [
    *("<break time='", "<say-as interpret-as='", "<sub alias='", "'>", "'/>", "</say-as>", "</sub>", "' format='"),
    *("date", "ordinal", "cardinal", "digits", "telephone", "dmy", "y", "s", "&#", "x", ";", "th", "$", "%", "€"),
    *("I", "XIV", "Louis ", "第", "번째", "º", "ª", "e", "-й", " г.", "=", "~", " 000", "2025", "h", "kg", "млн", "⅒"),
    *("0", "1", "12", "9" * 17, "9" * 310, "٣", "²", "½", ".", ",", ":", "/", "-", " ", "\n", "\U000f0001", "\0"),
]


@given(
    st.sampled_from(list(CASES_BY_LANGUAGE)), st.lists(st.sampled_from(MALFORMED_FRAGMENTS), max_size=12).map("".join)
)
def test_malformed_input_yields_printable_text_and_bounded_pauses(language, text):
    for segment in normalize_text(text, language, Lexicon()):
        assert segment.text.isprintable() and 0 <= segment.pause_s <= 10
