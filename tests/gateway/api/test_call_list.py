import csv
import io
from datetime import UTC, datetime, timedelta

from offhook.call.actions import AgentTurn, CallerTurn, SaveTurn
from offhook.call.events import Ended, EndReason
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState
from tests.support.gateway import BEARER


async def fetch_rows(gateway, query=""):
    async with gateway.http.get(f"{gateway.url}/v1/calls?format=csv{query}", headers=BEARER) as response:
        assert (response.content_type, response.headers["Transfer-Encoding"]) == ("text/csv", "chunked")
        return list(csv.DictReader(io.StringIO(await response.text("utf-8-sig"), newline="")))


async def test_csv_has_every_matching_call_and_no_formula(gateway):
    store = gateway.node.store
    for number in range(120):
        answered_at = datetime.now(UTC) - timedelta(seconds=90)
        record = CallRecord(
            id=f"CA{number}", direction="inbound", from_="=1+1", to="+12025550100", answered_at=answered_at
        )
        store.save_state(CallState(record, SessionConfig(record.id)).with_outcome(Ended(EndReason.AGENT_FAILED, "@A1")))
    store.save_turn("CA7", SaveTurn(0, CallerTurn(text='=Café, "北京"\nagent: no', at_ms=0)))
    store.save_turn("CA7", SaveTurn(1, AgentTurn(text="Yes.", author="operator", interrupted=True, at_ms=1)))
    await store.flush(20)
    assert [len(await fetch_rows(gateway, query)) for query in ("", "&limit=3", "&agent=nobody")] == [120, 3, 0]
    [row] = await fetch_rows(gateway, "&q=CAFE&end_reason=agent_failed")
    assert (row["id"], row["from"], row["to"], row["error"]) == ("CA7", "'=1+1", "+12025550100", "'@A1")
    assert row["transcript"] == 'caller: =Café, "北京" agent: no\noperator: Yes. [interrupted]'
    assert (row["duration_s"], row["outcome"], row["parameters"]) == ("90.0", "", "")
    assert (await gateway.get_json("/v1/calls?q=cafe&turns=false"))[1]["data"][0]["turns"] == []


async def test_invalid_search_or_overview_parameter_is_named(gateway):
    searches = ["q=", "q=%21%21", "q=" + "a" * 201, "agent=", "end_reason=tired", "format=xml"]
    overviews = ["days=0", "days=367", "time_zone=Mars", "time_zone=../x", "time_zone=America", "day=1"]
    for path, queries in (("calls", searches), ("overview", overviews)):
        for query in queries:
            status, body = await gateway.get_json(f"/v1/{path}?{query}")
            assert (status, body["error"]["param"]) == (400, query.partition("=")[0])
