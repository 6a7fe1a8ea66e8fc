"""Renders an agent's prompt and greeting. Only the operator's text is a template: a variable's value never is."""

import re
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any, NoReturn

from jinja2 import ChainableUndefined, TemplateSyntaxError
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from offhook.gateway.agents.base import AgentError

_TAG_START = re.compile(r"<(?=[/!?a-zA-Z])")


class LocalTime(datetime):
    """A datetime that prints as a person would write it."""

    def __str__(self) -> str:
        return self.strftime("%A %Y-%m-%d %H:%M %Z")


class _Sandbox(ImmutableSandboxedEnvironment):
    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        raise SecurityError(f"the attribute {attribute} is not allowed")


def _disarm_tags(value: object) -> str:
    """Separate < from a name, so that the speech normalizer does not parse a value as SSML."""
    return _TAG_START.sub("< ", str(value))


_TEXT_SANDBOX = _Sandbox(undefined=ChainableUndefined)
_SPEECH_SANDBOX = _Sandbox(undefined=ChainableUndefined, finalize=_disarm_tags)


class Template:
    def __init__(self, text: str) -> None:
        """Create a template that always renders `text` unchanged."""
        self.text = text

    def render(self, variables: Mapping[str, object]) -> str:
        return self.text


class JinjaTemplate(Template):
    def __init__(self, text: str, *, is_spoken: bool) -> None:
        """Raise ValueError if `text` is invalid, or breaks the sandbox's rules."""
        super().__init__(text)
        try:
            self._template = (_SPEECH_SANDBOX if is_spoken else _TEXT_SANDBOX).from_string(text)
        except TemplateSyntaxError as error:
            raise ValueError(f"line {error.lineno} of the template is invalid: {error.message}") from error
        try:
            self.render(build_variables("", "", {}, None))
        except AgentError as error:  # Other failures depend on the variables.
            if isinstance(error.__cause__, SecurityError):
                raise ValueError(str(error.__cause__)) from error

    def render(self, variables: Mapping[str, object]) -> str:
        try:
            return self._template.render(variables)
        except Exception as error:
            raise AgentError(f"A template in --agents failed: {type(error).__name__}: {error}") from error


def build_variables(from_: str, to: str, parameters: Mapping[str, str], time_zone: tzinfo | None) -> dict[str, object]:
    """If `time_zone` is None, `now` is in the machine's."""
    return {**parameters, "from": from_, "to": to, "now": LocalTime.now().astimezone(time_zone)}
