"""Finds and validates scenario files."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, SequenceNode

from offhook.call.events import EndReason
from offhook.errors import OffhookError
from offhook.loadtest.calls.utterances import CallerUtterance, read_recording
from offhook.loadtest.scenarios.phrases import has_words
from offhook.loadtest.scenarios.scenario import (
    FORMAT_VERSION,
    PLACEHOLDER,
    Action,
    CallerInput,
    Expect,
    ExpectedTool,
    Interrupt,
    Play,
    Press,
    Say,
    Scenario,
    Step,
    Wait,
)
from offhook.loadtest.scenarios.yaml_nodes import (
    BOOLEANS,
    NodeError,
    compose_document,
    get_line,
    read_boolean,
    read_duration_s,
    read_entries,
    read_exact_text,
    read_fields,
    read_items,
    read_text,
    suggest_choice,
)
from offhook.tables import open_text

MAX_FILE_CHARS = 100_000
MAX_STEPS = 500
MAX_LIST_ITEMS = 20
MAX_PLAY_S = 120
_INPUT_KEYS = ("say", "play", "press")
_ASSERTION_KEYS = ("says", "within_ms", "tool", "transferred_to", "hangs_up")
_ADDRESS = re.compile(r"\+[0-9]{3,15}|[0-9]{1,6}|(?i:sips?):\S+")


def find_scenario_files(paths: Iterable[Path]) -> list[Path]:
    """Replace each directory in `paths` with the YAML files under it."""
    files: list[Path] = []
    for path in paths:
        matches = sorted(filter(_is_scenario_file, path.rglob("*"))) if path.is_dir() else [path]
        if not matches:
            raise OffhookError(f"The directory {path} contains no .yaml or .yml file.")
        files += matches
    return list(dict.fromkeys(files))


def load_scenario(path: Path) -> Scenario:
    """Raise OffhookError with the file, the line and the cause."""
    with open_text(path) as source:
        if len(source) > MAX_FILE_CHARS:
            raise ValueError(f"it has {len(source):,} characters, and the limit is {MAX_FILE_CHARS:,}")
        return _ScenarioReader(path).read_scenario(compose_document(source))


def normalize_address(text: str) -> str | None:
    """Return a number without its formatting, an extension or a SIP URI. Return None for any other `text`."""
    address = text if ":" in text else re.sub(r"[ ().-]", "", text)
    return address if _ADDRESS.fullmatch(address) else None


class _ScenarioReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._load_utterance = cache(_load_utterance)

    def read_scenario(self, root: Node) -> Scenario:
        _check_version(root)
        fields = read_fields(
            root, "the scenario", ("version", "name", "to", "from", "outbound", "voice", "timeout", "steps")
        )
        if not isinstance(steps := fields.get("steps"), SequenceNode):
            raise NodeError(steps or root, "the scenario needs `steps:`, a list in which each step starts with `- `")
        options = _read_options(
            fields,
            name=("name", read_text),
            to=("to", _read_address),
            from_=("from", _read_address),
            outbound=("outbound", _read_outbound),
            voice=("voice", read_text),
            timeout_s=("timeout", read_duration_s),
        )
        return Scenario(
            path=self._path,
            steps=tuple(
                Step(get_line(node), self._read_action(node)) for node in read_items(steps, "steps", MAX_STEPS)
            ),
            name=options.pop("name", self._path.stem),
            voice_line=get_line(fields["voice"]) if "voice" in fields else None,
            **options,
        )

    def _read_action(self, node: Node) -> Action:
        fields = read_fields(node, "a step", (*_INPUT_KEYS, "interrupt", "wait", "expect"))
        if len(fields) != 1:
            raise NodeError(node, f"a step must have one action, not {len(fields)}. Start each action with `- `")
        [(key, value)] = fields.items()
        match key:
            case "interrupt":
                return self._read_interrupt(value)
            case "wait":
                return Wait(read_duration_s(value, key))
            case "expect":
                return _read_expectation(value)
        return self._read_input(value, key)

    def _read_interrupt(self, node: Node) -> Interrupt:
        if not isinstance(node, MappingNode):
            if not getattr(node, "style", None) and read_text(node, "interrupt").lower() in ("true", "false"):
                raise NodeError(node, "interrupt takes the text that the caller says, not true or false")
            return Interrupt(self._read_input(node, "interrupt"))
        fields = read_fields(node, "interrupt", (*_INPUT_KEYS, "after_ms"))
        if len(keys := [key for key in _INPUT_KEYS if key in fields]) != 1:
            raise NodeError(node, f"interrupt must have exactly one of {', '.join(_INPUT_KEYS)}")
        options = _read_options(fields, delay_s=("after_ms", read_duration_s))
        return Interrupt(self._read_input(fields[keys[0]], keys[0]), **options)

    def _read_input(self, node: Node, key: str) -> CallerInput:
        if PLACEHOLDER in (text := read_text(node, key)):
            raise NodeError(node, f"{key} contains {PLACEHOLDER}. Replace it with digits that the call's record omits")
        if key == "press":
            if not re.fullmatch(r"[0-9*#]+", keys := re.sub(r"[ -]", "", text)):
                raise NodeError(node, f"press takes the keys 0 to 9, * and #, not {text!r}")
            return Press(keys)
        if key == "play":
            try:
                path = self._path.parent / Path(text).expanduser()
                return Play(path, self._load_utterance(path))
            except (OffhookError, OSError) as error:
                raise NodeError(node, f"play: {str(error).rstrip('.')}") from error
        return Say(_read_phrase(node, key))


def _is_scenario_file(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")


def _check_version(root: Node) -> None:
    """This precedes all other validation, because a later version may have keys that this one lacks."""
    for key, value in read_entries(root, "the scenario"):
        is_version = read_text(key, "a key").lower() == "version"
        if is_version and (version := read_text(value, "version")).removesuffix(".0") != str(FORMAT_VERSION):
            raise NodeError(value, f"version is {version!r}, and this release reads version {FORMAT_VERSION}")


def _read_options(fields: dict[str, Node], **readers: tuple[str, Callable[[Node, str], Any]]) -> dict[str, Any]:
    """`readers` maps each result's name to its YAML key and its reader. Keys that `fields` lacks are omitted."""
    return {name: read_value(fields[key], key) for name, (key, read_value) in readers.items() if key in fields}


def _read_expectation(node: Node) -> Expect:
    fields = read_fields(node, "expect", (*_ASSERTION_KEYS, "timeout"))
    if fields.keys().isdisjoint(_ASSERTION_KEYS):
        raise NodeError(node, f"expect needs at least one of {', '.join(_ASSERTION_KEYS)}")
    options = _read_options(
        fields,
        says=("says", _read_phrases),
        within_s=("within_ms", read_duration_s),
        tools=("tool", _read_tools),
        transferred_to=("transferred_to", _read_destination),
        end_reason=("hangs_up", _read_end_reason),
        timeout_s=("timeout", read_duration_s),
    )
    return Expect(**options, stays_connected="hangs_up" in fields and not options["end_reason"])


def _read_phrase(node: Node, name: str) -> str:
    if not has_words(text := read_text(node, name)):
        raise NodeError(node, f"{name} must contain a word or a number, and {text!r} has none")
    return text


def _read_phrases(node: Node, name: str) -> tuple[str, ...]:
    return tuple(_read_phrase(item, name) for item in read_items(node, name, MAX_LIST_ITEMS))


def _read_tools(node: Node, name: str) -> tuple[ExpectedTool, ...]:
    return tuple(map(_read_tool, read_items(node, name, MAX_LIST_ITEMS)))


def _read_tool(node: Node) -> ExpectedTool:
    if not isinstance(node, MappingNode):
        return ExpectedTool(read_text(node, "tool"))
    fields = read_fields(node, "tool", ("name", "arguments", "fails"))
    if "name" not in fields:
        raise NodeError(node, "tool needs a name")
    options = _read_options(fields, arguments=("arguments", _read_arguments), fails=("fails", read_boolean))
    return ExpectedTool(read_text(fields["name"], "name"), **options)


def _read_arguments(node: Node, name: str) -> dict[str, str]:
    entries = read_entries(node, name)
    if len(entries) > MAX_LIST_ITEMS:
        raise NodeError(node, f"{name} has {len(entries):,} keys, and the limit is {MAX_LIST_ITEMS}")
    arguments = {read_text(key, "a key"): read_text(value, "an argument") for key, value in entries}
    if len(arguments) < len(entries):
        raise NodeError(node, f"{name} has a duplicate key")
    return arguments


def _read_outbound(node: Node, name: str) -> dict[str, object]:
    fields = read_fields(node, name, ("agent", "greeting", "parameters"))
    return _read_options(
        fields,
        agent=("agent", read_text),
        greeting=("greeting", read_text),
        parameters=("parameters", _read_parameters),
    )


def _read_parameters(node: Node, name: str) -> dict[str, str]:
    """Keep whitespace and empty values, as the dial request of a recorded call did."""
    parameters = {}
    for key_node, value_node in read_entries(node, name):
        key, value = read_exact_text(key_node, "a key"), read_exact_text(value_node, "a parameter")
        if key in parameters:
            raise NodeError(key_node, f"{name} has the key {key} twice")
        if PLACEHOLDER in value:
            raise NodeError(value_node, f"{key} contains {PLACEHOLDER}. Replace it with digits that the record omits")
        parameters[key] = value
    return parameters


def _read_address(node: Node, name: str) -> str:
    if not (address := normalize_address(text := read_text(node, name))):
        raise NodeError(node, f"{name} must be a number with + and its country code, or a SIP URI, not {text!r}")
    return address


def _read_destination(node: Node, name: str) -> str:
    """Return an address, or a key of the agent's `transfers`."""
    text = read_text(node, name)
    return text if any(map(str.isalpha, text)) else _read_address(node, name)


def _read_end_reason(node: Node, name: str) -> EndReason | None:
    if (text := read_text(node, name).lower()) in BOOLEANS:
        return EndReason.AGENT_HUNG_UP if BOOLEANS[text] else None
    if text not in (reasons := [reason.value for reason in EndReason]):
        raise NodeError(
            node, f"{name} must be true, false or an end reason, not {text!r}. {suggest_choice(text, reasons)}"
        )
    return EndReason(text)


def _load_utterance(path: Path) -> CallerUtterance:
    utterance = CallerUtterance.from_pcm(read_recording(path, MAX_PLAY_S + 1), max_seconds=MAX_PLAY_S + 1)
    if utterance.duration_s > MAX_PLAY_S:
        raise OffhookError(f"{path} is longer than the limit of {MAX_PLAY_S} s.")
    return utterance
