"""Reads values from a YAML node graph, and reports each error with its line.

Every scalar is text until the schema gives it a type, so `012`, `no` and `+12025550177` are read as they were typed.
An alias is a reference to its node and is never expanded, so nested aliases cost nothing.
"""

import re
from collections.abc import Collection
from difflib import get_close_matches

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.reader import ReaderError

from offhook.loadtest.scenarios.scenario import MAX_DURATION_S, MAX_TEXT_CHARS

MAX_FLOW_DEPTH = 20
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_DURATION = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+) ?(ms|s)?")
_AMBIGUOUS_COMMENT = re.compile(r"[ \t]+#(?![ \t]+\S)")  # As in `say: Order #5` and `press: 1234 #`.


class LineError(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


class NodeError(LineError):
    def __init__(self, node: Node, cause: str) -> None:
        super().__init__(get_line(node), cause)


class _DepthLimitedLoader(yaml.BaseLoader):
    """Scanning nested brackets takes quadratic time. PyYAML's C loader is not used, because it recurses unboundedly."""

    def fetch_flow_collection_start(self, token_class: type[yaml.Token]) -> None:
        if self.flow_level >= MAX_FLOW_DEPTH:
            raise LineError(self.line + 1, f"brackets are nested more than {MAX_FLOW_DEPTH} deep")
        super().fetch_flow_collection_start(token_class)


def get_line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def compose_document(source: str) -> Node:
    source = source.replace("\N{NO-BREAK SPACE}", " ")  # Text that is copied from a web page is indented with these.
    try:
        root: Node | None = yaml.compose(source, _DepthLimitedLoader)
    except ReaderError as error:
        line = source.count("\n", 0, error.position) + 1
        raise LineError(line, f"YAML does not allow the character U+{error.character:04X}") from error
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
        context = f" ({error.context} on line {marks[0].line + 1})" if error.context else ""
        advice = "Indent with spaces, and quote a value that contains any of : # * & [ {"
        raise LineError(marks[-1].line + 1, f"invalid YAML: {error.problem}{context}. {advice}") from error
    if root is None:
        raise LineError(1, "the file is empty")
    return root


def read_entries(node: Node, name: str) -> list[tuple[Node, Node]]:
    if not isinstance(node, MappingNode):
        raise NodeError(node, f"{name} must be a mapping, written as `key: value`")
    return list(node.value)


def read_fields(node: Node, name: str, keys: Collection[str]) -> dict[str, Node]:
    """Return the values of the mapping `node`, whose keys must be unique and in `keys`."""
    fields: dict[str, Node] = {}
    for key_node, value_node in read_entries(node, name):
        key = read_text(key_node, "a key").lower().replace("-", "_")
        if key not in keys:
            raise NodeError(key_node, f"{name} has the unknown key {key_node.value!r}. {suggest_choice(key, keys)}")
        if key in fields:
            raise NodeError(key_node, f"{name} has the key {key} twice")
        fields[key] = value_node
    return fields


def suggest_choice(value: str, choices: Collection[str]) -> str:
    matches = get_close_matches(value, choices, n=1)
    return f"The closest valid one is {matches[0]}" if matches else f"The valid ones are {', '.join(choices)}"


def read_items(node: Node, name: str, max_count: int) -> list[Node]:
    """A single value is read as a list of one."""
    items: list[Node] = node.value if isinstance(node, SequenceNode) else [node]
    if not 1 <= len(items) <= max_count:
        raise NodeError(node, f"{name} must have from 1 to {max_count:,} items, not {len(items):,}")
    return items


def read_text(node: Node, name: str) -> str:
    """Return a value that is not blank, with its whitespace collapsed."""
    text = " ".join(read_exact_text(node, name).split())
    if not text:
        raise NodeError(node, f"{name} has no value")
    if len(text) > MAX_TEXT_CHARS:
        raise NodeError(node, f"{name} has {len(text):,} characters, and the limit is {MAX_TEXT_CHARS:,}")
    return text


def read_exact_text(node: Node, name: str) -> str:
    if not isinstance(node, ScalarNode):
        raise NodeError(node, f"{name} must be a single value, not a list or a mapping. Quote it if it is text")
    if not node.tag.startswith("tag:yaml.org,2002:"):
        raise NodeError(node, f"YAML reads {node.tag!r} in {name} as a tag. Quote the value")
    if not node.style and _AMBIGUOUS_COMMENT.match(str(node.end_mark.buffer), node.end_mark.index):
        raise NodeError(node, f"YAML reads the # in {name} as a comment. Quote the value, or write `# comment`")
    try:
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")  # Joins escaped surrogate pairs.
    except UnicodeDecodeError:
        raise NodeError(node, f"{name} has an escape for an unpaired surrogate") from None


def read_boolean(node: Node, name: str) -> bool:
    if (text := read_text(node, name)).lower() not in BOOLEANS:
        raise NodeError(node, f"{name} must be true or false, not {text!r}")
    return BOOLEANS[text.lower()]


def read_duration_s(node: Node, name: str) -> float:
    """A number without a unit is in milliseconds if `name` ends in _ms, and otherwise in seconds."""
    default_unit = "ms" if name.endswith("_ms") else "s"
    if not (match := _DURATION.fullmatch(text := read_text(node, name))):
        raise NodeError(node, f"{name} must be a duration such as 1.5s or 1500ms, not {text!r}")
    unit = match[2] or default_unit
    if (duration_s := float(match[1]) / (1000 if unit == "ms" else 1)) > MAX_DURATION_S:
        raise NodeError(node, f"{name} is {match[1]} {unit}, and the limit is {MAX_DURATION_S} s")
    return duration_s
