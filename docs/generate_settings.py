"""Rewrites the table of settings in settings.md from the help text of `offhook serve`.

python docs/generate_settings.py
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from offhook.cli.commands import app
from offhook.settings import _RANGES, DATA_DIR

PAGE_PATH = Path(__file__).with_name("settings.md")
TABLE_HEADER = "| Flag | Meaning |\n|---|---|\n"


def render_page(page: str) -> str:
    """Return `page` with its table of settings regenerated."""
    return re.sub(rf"{re.escape(TABLE_HEADER)}(\|.*\n)*", lambda _: TABLE_HEADER + "".join(iter_rows()), page)


def iter_rows() -> Iterator[str]:
    ranges = {name: f" Range: {Decimal(str(minimum))} to {maximum:,}." for name, minimum, maximum in _RANGES}
    arguments = app["serve"].assemble_argument_collection(parse_docstring=True)
    for argument in sorted(arguments, key=lambda argument: argument.name):
        if argument.keys:  # The dataclass itself has no keys.
            description = re.sub(r"(?<![\w`])--[a-z-]+", r"`\g<0>`", argument.parameter.help or "")
            choices = ", ".join(f"`{choice}`" for choice in argument.get_choices() or ())
            details = f" One of {choices}." if choices else ranges.get(argument.keys[-1], "")
            yield f"| `{argument.name}` | {description}{details}{describe_default(argument.field_info.default)} |\n"


def describe_default(default: object) -> str:
    """A setting that is unset by default describes its own default, and DATA_DIR depends on the machine."""
    if not default or default == DATA_DIR:
        return ""
    if default is True:
        return " On by default."
    return f" Default: `{','.join(default) if isinstance(default, tuple) else default}`."


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(PAGE_PATH.read_text()))
