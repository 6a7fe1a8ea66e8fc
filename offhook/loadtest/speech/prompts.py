"""Reads `--prompts` from a text, CSV, TSV, JSON or JSON Lines file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from offhook.errors import OffhookError
from offhook.tables import describe_column, find_column, find_header, open_text, read_rows

FIELDS = ("text", "input", "prompt", "sentence", "prompts")
MAX_PROMPT_CHARS = 100_000
_JSON_TOKEN_START = re.compile(r"[^ \t\n\r]")


def read_prompts(path: Path) -> list[str]:
    with open_text(path) as content:
        prompts = [prompt for text in _parse_texts(content, path.suffix.lower()) if (prompt := text.strip())]
        "".join(prompts).encode()  # JSON can encode a lone surrogate.
        if any(len(prompt) > MAX_PROMPT_CHARS for prompt in prompts):
            raise ValueError(f"a prompt has more than {MAX_PROMPT_CHARS:,} characters")
    if not prompts:
        raise OffhookError(f"{path} contains no prompts.")
    return prompts


def _parse_texts(content: str, suffix: str) -> Iterator[str]:
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\s*\[?\s*\{\s*"', content):
        return _parse_json_texts(content)
    header = find_header(content.lstrip(), FIELDS, within_rows=1)
    if suffix in (".csv", ".tsv") or (header and (header.delimiter == "\t" or header.width == 1)):
        return (row.cells[0] for row in read_rows(content, FIELDS))
    return iter(content.split("\n"))


def _parse_json_texts(content: str) -> Iterator[str]:
    """Decode consecutive values, so that an array and multi-line objects are accepted too."""
    decoder = json.JSONDecoder()
    position = 0
    while token := _JSON_TOKEN_START.search(content, position):
        start = token.start()
        value, position = decoder.raw_decode(content, start)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and (column := find_column(list(item), FIELDS)) is not None:
                item = list(item.values())[column] or ""
            if not isinstance(item, str):
                line = content.count("\n", 0, start) + 1
                raise ValueError(f"line {line} needs a string in a field {describe_column(FIELDS)}")
            yield item
