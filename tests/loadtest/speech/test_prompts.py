import json

import pytest

from offhook.errors import OffhookError
from offhook.loadtest.speech.prompts import read_prompts

PROMPTS = ["Hello, Zoë.", "It is ready; come in."]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Hello, Zoë.\nIt is ready; come in."),
        ("a", "\ufeff\r\n Hello, Zoë. \r\rIt is ready; come in.\r\n"),
        ("a.txt", "id\tText\n1\tHello, Zoë.\n2\tIt is ready; come in.\n"),
        ("a.csv", 'id,text\n1,"Hello, Zoë."\n\n,\n2, It is ready; come in.,\n'),
        ("a.CSV", 'Prompts;\n\nID; PROMPT \n1;Hello, Zoë.\nID; PROMPT \n2;"It is ready; come in."'),
        ("a.csv", "text\nHello, Zoë.\nIt is ready; come in.\n"),
        ("a.csv", "My prompts\n\nprompt|text\nx|Hello, Zoë.\ny|It is ready; come in.\n"),
        ("a.jsonl", '{"id": 1, "Text": "Hello, Zo\\u00eb."}\r\n\r\n"It is ready; come in."\n'),
        ("a.txt", '{"input": "Hello, Zoë."}\n{"input": "It is ready; come in."}'),
        ("a.txt", '[ { "input": "Hello, Zoë."}, "It is ready; come in."]'),
        ("a.json", json.dumps([{"text": prompt} for prompt in PROMPTS], indent=2)),
    ],
)
def test_prompts_are_read_from_each_format(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content.encode())
    assert read_prompts(path) == PROMPTS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b" \n\n", "no prompts"),
        ("a.txt", "Zoë".encode("cp1252"), "not UTF-8"),
        ("a.txt", "Hello".encode("utf-16-le"), "not UTF-8"),
        ("a.csv", b"id,words\n1,Hello", "a column named text"),
        ("a.csv", b"id,text\n1,Hi\n2,Hello, you", "line 3 has more cells"),
        ("a.csv", b'id,text\n1,"Hi\n2,Hello', "line 3"),
        ("a.jsonl", b'{"text": "Hi"}\n{"words": "Hi"}', "line 2 needs a string"),
        ("a.jsonl", b'{"text": "Hi"}\n{"text": }', "line 2"),
        ("a.csv", b"id,text\n1,Hi\nHello", "line 3 has fewer cells"),
        ("a.jsonl", b"[" * 99999, "recursion"),
    ],
    ids=range(10),
)
def test_malformed_file_error_names_cause(tmp_path, name, content, cause):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(OffhookError, match=cause):
        read_prompts(path)


@pytest.mark.parametrize(("name", "header"), [("a.csv", ["text"]), ("a.txt", [])])
def test_header_like_prose_is_preserved(tmp_path, name, header):
    prompts = ["Text, call or email us.", "You can call, text, or email us", "It is $1,250.00", "Good morning, madam"]
    (path := tmp_path / name).write_text("\n".join(header + prompts))
    assert read_prompts(path) == prompts
