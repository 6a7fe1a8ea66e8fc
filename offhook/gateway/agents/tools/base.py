"""The types that every kind of tool shares."""

from typing import Any, NamedTuple, Protocol

from msgspec import Struct, field

from offhook.errors import OffhookError

DEFAULT_TIMEOUT_S = 15.0
MAX_TIMEOUT_S = 60.0
NAME_PATTERN = r"[A-Za-z0-9_-]{1,64}"  # OpenAI's rule for function names.

type JsonObject = dict[str, Any]


class ToolError(OffhookError):
    """The message becomes the tool's result."""


class ToolSpec(Struct, frozen=True):
    """A function, as chat servers expect it."""

    name: str
    description: str
    parameters: JsonObject


class ToolRequest(NamedTuple):
    """A call to a tool, as the model wrote it."""

    name: str
    arguments_json: str
    extra_content: object = None
    """Gemini's thought signature, which later requests must repeat."""


class CallDetails(Struct, frozen=True):
    """What a tool is told about the phone call."""

    id: str
    from_: str = field(name="from")
    to: str
    parameters: dict[str, str]


class RemoteTool(Protocol):
    """A tool on one of the user's servers."""

    @property
    def spec(self) -> ToolSpec: ...

    @property
    def timeout_s(self) -> float: ...

    def validate_arguments(self, arguments: JsonObject) -> None:
        """Raise ToolError if `arguments` do not match the tool's schema."""

    async def invoke(self, arguments: JsonObject, call: CallDetails) -> str:
        """Send one request, with no retry, and return the result or raise ToolError."""
