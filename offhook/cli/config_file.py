"""Reads offhook.toml from the working directory, and reports misspelled settings."""

import os
import re
import sys
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

from cyclopts import App, ArgumentCollection, config

from offhook.errors import OffhookError
from offhook.settings import Settings
from offhook.tables import open_text

CONFIG_PATH = Path("offhook.toml")
PREFIX = "OFFHOOK_"
SETTING_TYPES = {name.replace("_", "-"): annotation for name, annotation in get_type_hints(Settings).items()}
ENVIRONMENT_ONLY = ["api-key", "llm-api-key", "stt-api-key", "stt-model"]
# The variables that Kubernetes sets for each Service whose name starts with "offhook".
_SERVICE_LINK = re.compile(r"_(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)$")


def read_config_file(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """All commands share the file, so a key that the current command does not use is not an error."""
    for variable, suggestion in _find_misspelled_variables():
        print(f"Warning: {variable} is no setting, and is ignored. Did you mean {suggestion}?", file=sys.stderr)
    if not CONFIG_PATH.exists():
        return
    with open_text(CONFIG_PATH) as content:
        table = tomllib.loads(content)
    values = {}
    for key, value in table.items():
        if (name := _to_setting_name(key)) in ENVIRONMENT_ONLY:
            raise OffhookError(f"{CONFIG_PATH} cannot contain {name}. Set the variable {_to_variable_name(name)}.")
        if name not in SETTING_TYPES:
            hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, SETTING_TYPES, n=1))
            raise OffhookError(f"{CONFIG_PATH} has an unknown setting, {key}.{hint}")
        if name in values:
            raise OffhookError(f"{CONFIG_PATH} sets {name} twice.")
        _validate_type(name, value)
        values[name] = value
    source = config.Dict(values, source=str(CONFIG_PATH), allow_unknown=True, use_commands_as_keys=False)
    source(app, commands, arguments)


def _validate_type(name: str, value: object) -> None:
    """cyclopts would convert `value` to a string and parse that, which turns false into "False" and +1 into "1"."""
    if isinstance(value, dict):
        raise OffhookError(f"{CONFIG_PATH} has a section for {name}. Write it as {name} = VALUE.")
    if isinstance(value, str):  # It is parsed like a flag's value.
        return
    annotation = SETTING_TYPES[name]
    types = get_args(annotation) or (annotation,)
    if get_origin(annotation) is tuple:
        is_valid = isinstance(value, list) and all(isinstance(item, str) for item in value)
        expected = "a list of quoted strings"
    elif bool in types:
        is_valid = isinstance(value, bool)
        expected = "true or false"
    elif float in types:
        is_valid = type(value) in (int, float)
        expected = "a number"
    elif int in types:
        is_valid = type(value) is int
        expected = "an integer"
    else:
        is_valid = False
        expected = 'a quoted string, or "" for no greeting' if name == "greeting" else "a quoted string"
    if not is_valid:
        raise OffhookError(f"In {CONFIG_PATH}, {name} must be {expected}.")


def _find_misspelled_variables() -> Iterator[tuple[str, str]]:
    """Yield each near miss with its correction. Other programs use PREFIX too, so no unknown variable is an error."""
    for variable in sorted(os.environ):
        if variable.upper().startswith(PREFIX) and not _SERVICE_LINK.search(variable):
            name = _to_setting_name(variable[len(PREFIX) :])
            for match in get_close_matches(name, [*SETTING_TYPES, *ENVIRONMENT_ONLY], n=1, cutoff=0.8):
                if variable != _to_variable_name(match):
                    yield variable, _to_variable_name(match)


def _to_setting_name(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _to_variable_name(setting: str) -> str:
    return PREFIX + setting.upper().replace("-", "_")
