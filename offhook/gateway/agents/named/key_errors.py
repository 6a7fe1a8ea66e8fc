"""Reports an invalid key of a TOML file with its line, which `tomllib` does not keep."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from offhook.errors import OffhookError

type KeyPath = tuple[str | int, ...]


class InvalidKeyError(ValueError):
    def __init__(self, path: KeyPath, cause: str) -> None:
        super().__init__(cause.rstrip("."))
        self.path = path

    def describe(self, source: str) -> str:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)[1:]
        return f"line {_find_line(source, self.path)}, {key}: {self}"


@contextmanager
def attribute_errors(*path: str | int) -> Iterator[None]:
    """Report any ValueError or OffhookError of the block as an error in the key at `path`."""
    try:
        yield
    except InvalidKeyError as error:
        raise InvalidKeyError((*path, *error.path), str(error)) from error
    except (ValueError, OffhookError) as error:
        raise InvalidKeyError(path, str(error)) from error


def parse_toml(source: str) -> dict[str, Any]:
    """Raise ValueError with the line and key of the statement that is invalid."""
    try:
        return tomllib.loads(source)
    except tomllib.TOMLDecodeError as error:
        lines = _split_lines(source)
        position = re.search(r"at line (\d+)", str(error))
        starts = reversed(range(min(int(position[1]), len(lines)) if position else len(lines)))
        start = next(index for index in starts if _parse_lines(lines[:index]) is not None)
        # Any other text may be part of a secret.
        key = re.match(r"\s*(\[.*\]|[\w.-]+(?=\s*[=:]))", lines[start])
        raise ValueError(f"line {start + 1}{f', {key[1]}' if key else ''}: {error}") from error


def normalize_key(key: str) -> str:
    return key.strip().lower().replace("_", "-")


def _find_line(source: str, path: KeyPath) -> int:
    """Return the first line of the statement that defines `path`, or as much of it as exists."""
    lines = _split_lines(source)

    def get_depth(line_count: int) -> int:
        for end in range(line_count, len(lines) + 1):
            if (document := _parse_lines(lines[:end])) is not None:
                return _count_present_parts(document, path)
        return 0

    return max(1, bisect_left(range(len(lines) + 1), get_depth(len(lines)), key=get_depth))


def _split_lines(source: str) -> list[str]:
    return re.split(r"(?<=\n)", source)


def _parse_lines(lines: list[str]) -> dict[str, Any] | None:
    """Return None if `lines` end inside a statement, or are otherwise invalid."""
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads("".join(lines))
    return None


def _count_present_parts(value: Any, path: KeyPath) -> int:
    for depth, part in enumerate(path):
        if isinstance(value, dict) and isinstance(part, str):
            members = [member for key, member in value.items() if key == part or normalize_key(key) == part]
        else:
            members = value[part : part + 1] if isinstance(value, list) and isinstance(part, int) else []
        if not members:
            return depth
        value = members[0]
    return len(path)
