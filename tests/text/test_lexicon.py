import pytest

from offhook.errors import OffhookError
from offhook.text.lexicon import Lexicon, read_lexicon
from offhook.text.normalizer import TextNormalizer

LEXICON = Lexicon(
    {
        "Acme": "Ack me",
        "Acme Plus Card": "the gold card",
        "US": "U S",
        "C#": "C sharp",
        "Don": "Dawn",
        "5": "a handful",
        "Zoë": "Zo-ee",
        "H2O": "H 2 O",
        "重庆": "虫庆",
    }
)


def normalize_by_character(text, lexicon):
    normalizer = TextNormalizer("English", lexicon)
    segments = [segment for character in text for segment in normalizer.push(character)] + normalizer.push(
        "", last=True
    )
    return "".join(segment.text for segment in segments)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ACME, acme's, Acmes", "Ack me, Ack me's, Acmes"),
        ("**Acme**  plus card or Acme Plus", "the gold card or Ack me Plus"),
        ("Call us in the US", "Call us in the U S"),
        ("C# and C", "C sharp and C"),
        ("Don, don't", "Dawn, don't"),
        ("5 or 5.5", "a handful or five point five"),
        ("Zoe\u0308", "Zo-ee"),
        ("H2O", "H two O"),
        ("去重庆吗", "去虫庆吗"),
        ("help@acme.com", "help at Ack me dot com"),
    ],
)
def test_longest_whole_word_entry_matches(text, expected):
    assert normalize_by_character(text, LEXICON) == expected


@pytest.mark.parametrize(
    "content",
    [
        'text,say\nZoë,"Zo, ee"\nSQL,sequel\n',
        "\ufeffOur words;;\r\n\r\n Say ;Note;TEXT\r\nZo, ee;a name;Zoë\r\n;;\r\nsequel;;SQL\r\nsequel;;SQL",
        'text,say\nZo\u200bë,"Zo, ee"\n**SQL** ✅,sequel\n✅,done\n',
        "text\tsay\nZoë\tZo, ee\ntext\tsay\nSQL \t sequel\t\n",
    ],
)
def test_file_variants_parse_identically(tmp_path, content):
    (path := tmp_path / "words.csv").write_bytes(content.encode())
    assert normalize_by_character("Zoë likes SQL text", read_lexicon(path)) == "Zo, ee likes sequel text"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"word,sound\na,b", "a column named text and a column named say"),
        (b"text,say\n", "no rows"),
        ("text,say\nZoë,x".encode("cp1252"), "not UTF-8"),
        (b"text,say\na,b\nSQL", "line 3 has 'SQL', but its say is empty"),
        (b"text,say\na,b\na,c", "line 3 gives 'a' as 'c'"),
        (b"text,say\na,b,c", "line 2 has more cells"),
        (b"text,say\na," + b"b" * 201, "more than 200 characters"),
    ],
    ids=range(8),
)
def test_invalid_file_error_names_cause(tmp_path, content, cause):
    path = tmp_path / "words.csv"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(OffhookError, match=cause):
        read_lexicon(path)
