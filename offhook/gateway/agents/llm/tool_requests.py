"""Assembles the tool requests of a streamed completion, in the variants that compatible servers send."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from offhook.gateway.agents.llm.chunks import ToolCallDelta
from offhook.gateway.agents.tools.base import ToolRequest

MAX_PARALLEL_REQUESTS = 16


@dataclass
class _PartialRequest:
    index: int | None
    id: str | None
    name: str = ""
    arguments_json: str = ""
    extra_content: object = None


class ToolRequestAssembler:
    def __init__(self) -> None:
        self._partials: list[_PartialRequest] = []

    @property
    def requests(self) -> list[ToolRequest]:
        requests = [ToolRequest(each.name, each.arguments_json, each.extra_content) for each in self._partials]
        return [request for request in requests if request.name][:MAX_PARALLEL_REQUESTS]

    def add_deltas(self, deltas: Iterable[ToolCallDelta]) -> None:
        for delta in deltas:
            self._add_delta(delta)

    def _add_delta(self, delta: ToolCallDelta) -> None:
        partial = self._find_partial(delta)
        if not partial:
            self._partials.append(partial := _PartialRequest(delta.index, delta.id))
        partial.extra_content = delta.extra_content or partial.extra_content
        if function := delta.function:
            if function.name and function.name != partial.name:  # Some servers repeat the name, and some split it.
                partial.name += function.name
            arguments = function.arguments or ""
            partial.arguments_json += (
                arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
            )

    def _find_partial(self, delta: ToolCallDelta) -> _PartialRequest | None:
        """Some servers give every request the index 0, or no index, or no id. A name then starts the next request."""
        partial = next((each for each in reversed(self._partials) if each.index == delta.index), None)
        if not (partial and partial.name and delta.function and delta.function.name):
            return partial
        if delta.id and partial.id:
            return partial if delta.id == partial.id else None
        return None if _is_complete_json(partial.arguments_json) else partial


def _is_complete_json(text: str) -> bool:
    try:
        msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
