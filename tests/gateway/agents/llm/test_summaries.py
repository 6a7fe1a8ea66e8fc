from types import SimpleNamespace

from offhook.gateway.agents.llm.summaries import summarize_call
from offhook.gateway.calls.state import CallRecord, CallSummary


async def test_unpaired_surrogate_escapes_are_replaced():
    async def generate_text(*_):
        return r'{"summary": "Booked \ud83d", "outcome": {"mood": "\ud83d\ude00\ude00"}}'

    record = CallRecord(id="CA1", direction="inbound", from_="", to="")
    summary = await summarize_call(SimpleNamespace(generate_text=generate_text), record, {"mood": {"type": "string"}})
    assert summary == CallSummary("Booked ?", {"mood": "😀?"})
