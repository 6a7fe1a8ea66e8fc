import msgspec
import pytest

from offhook.gateway.agents.llm.chunks import ToolCallDelta
from offhook.gateway.agents.llm.tool_requests import ToolRequestAssembler


def build_delta(name=None, arguments=None, **fields):
    return msgspec.convert({"function": {"name": name, "arguments": arguments}} | fields, ToolCallDelta)


VARIANTS = {
    "same index": [build_delta("find", '{"a":1}', index=0, id="x"), build_delta("find", "{}", index=0, id="y")],
    "no index or id": [build_delta("find", '{"a"'), build_delta(None, ":1}"), build_delta("find", "{}")],
    "objects": [build_delta("find", {"a": 1}, index=0), build_delta("find", "{}", index=1)],
    "repeated name": [
        build_delta("find", '{"a"', id="x"),
        build_delta("find", ":1}", id="x"),
        build_delta("find", "{}", id="y"),
    ],
    "split name": [
        build_delta("fi", index=0),
        build_delta("nd", '{"a":1}', index=0),
        build_delta("find", "{}", index=1),
    ],
}


@pytest.mark.parametrize("name", VARIANTS)
def test_stream_variants_give_the_same_requests(name):
    assembler = ToolRequestAssembler()
    assembler.add_deltas(VARIANTS[name])
    assert [request[:2] for request in assembler.requests] == [("find", '{"a":1}'), ("find", "{}")]
