"""Names the variables of a contact's columns, and substitutes them into a campaign's messages."""

import re
from collections.abc import Collection, Mapping, Sequence

from offhook.errors import InvalidFieldError

_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")


def to_variable_name(header: str) -> str:
    return re.sub(r"\W+", "_", header.lower()).strip("_")


def name_variables(columns: Sequence[str], phone_index: int) -> dict[str, int]:
    """Return each variable's column index. "First Name" is `first_name`, and "FirstName" also keeps its spelling."""
    variables: dict[str, int] = {}
    for index, header in enumerate(columns):
        if index != phone_index and (name := to_variable_name(header)):
            while name in variables:
                name += "_"
            variables[name] = index
            if header.isidentifier():
                variables.setdefault(header, index)
    return variables


def check_placeholders(field: str, message: str, names: Collection[str]) -> None:
    for placeholder in _PLACEHOLDER.findall(message):
        if (name := placeholder.strip()) not in names:
            known_names = ", ".join(names) or "none"
            raise InvalidFieldError(field, f"{field} uses {name[:64]!r}, which is no column. There are: {known_names}.")


def render_message(message: str, variables: Mapping[str, str]) -> str:
    """A value's < is separated from what follows it, so that the value is never parsed as SSML."""
    return _PLACEHOLDER.sub(lambda match: variables[match[1].strip()].replace("<", "< "), message)
