from offhook.gateway.carriers import registry


async def test_registered_carrier_accepts_and_places_calls(start_gateway, monkeypatch):
    monkeypatch.setattr(registry, "CARRIER_PACKAGES", [*registry.CARRIER_PACKAGES, "tests.support.fake_carrier"])
    gateway = await start_gateway(greeting="Hello.")
    async with gateway.http.post(f"{gateway.url}/fake/calls") as response:
        assert await response.text() == "HangUp"
    record = await gateway.get_record("FK1")
    assert (record["from"], record["end_reason"]) == ("+12025550142", "caller_hung_up")
    assert record["turns"][0]["text"] == "Hello."

    status, _ = await gateway.request_api("POST", "/calls", {"to": "+12025550142", "from": "+12025550100"})
    assert (status, (await gateway.get_record("FK2"))["status"]) == (201, "queued")
