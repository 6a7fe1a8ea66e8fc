"""/openapi.json and the viewer key, which are both derived from the routes' declarations."""

import re

import jsonschema_rs
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from openapi_spec_validator import OpenAPIV31SpecValidator

from offhook.gateway.api.auth import create_auth_middleware
from offhook.gateway.api.routing import ApiRoute
from tests.support.gateway import API_KEY, BEARER, VIEWER_KEY, sign_request

VIEWER_BEARER = {"Authorization": f"Bearer {VIEWER_KEY}"}
VIEWER_PATHS = {
    "/v1/incidents",
    "/v1/calls",
    "/v1/calls/{id}",
    "/v1/calls/{id}/recording",
    "/v1/key",
    "/v1/metrics",
    "/v1/overview",
}


@pytest.fixture
def mounted_apps(monkeypatch):
    """The applications that a gateway mounts, by prefix. A test must request this before `gateway`."""
    apps = {}
    add_subapp = web.Application.add_subapp
    monkeypatch.setattr(
        web.Application,
        "add_subapp",
        lambda parent, prefix, app: add_subapp(parent, prefix, apps.setdefault(prefix, app)),
    )
    return apps


def list_operations(app):
    return {(route.method, route.resource.canonical) for route in app.router.routes()}


async def test_document_is_valid_and_covers_every_route(mounted_apps, gateway):
    status, document = await gateway.get_json("/openapi.json", {})
    assert status == 200
    OpenAPIV31SpecValidator(document).validate()
    described = {(method.upper(), path) for path, operations in document["paths"].items() for method in operations}
    assert described == {operation for operation in list_operations(mounted_apps["/v1"]) if operation[0] != "HEAD"}


async def test_bodies_match_their_schemas(gateway):
    _, document = await gateway.get_json("/openapi.json")

    def create_validator(body):
        schema = body["content"]["application/json"]["schema"]
        return jsonschema_rs.Draft202012Validator(schema | {"components": document["components"]})

    async with gateway.create_call() as call:
        await call.wait_for("playing")
    await gateway.get_record(call.id)
    for path, operations in document["paths"].items():
        responses = operations.get("get", {}).get("responses", {})
        if "application/json" in responses.get("200", {}).get("content", {}):
            status, body = await gateway.get_json(re.sub(r"\{\w+\}", call.id, path))
            create_validator(responses.get(str(status), responses["default"])).validate(body)
    digits_validator = create_validator(document["paths"]["/v1/calls/{id}/digits"]["post"]["requestBody"])
    assert [digits_validator.is_valid(body) for body in ({"digits": "1w#"}, {"digits": "1x"}, {})] == [
        True,
        False,
        False,
    ]


async def test_viewer_key_permits_only_reading_calls_and_health(mounted_apps, gateway):
    await gateway.ring_call()
    await gateway.post_webhook(f"{gateway.url}/twilio/status", CallStatus="completed")
    for method, path in list_operations(mounted_apps["/v1"]):
        url = gateway.url + re.sub(r"\{\w+\}", "CA1", path)
        async with gateway.http.request(method, url, headers=VIEWER_BEARER) as response:
            is_permitted = method in ("GET", "HEAD") and path in VIEWER_PATHS
            assert response.status in ((200, 404) if is_permitted else (403,)), (method, path)
    assert (await gateway.get_json("/v1/calls/CA1", VIEWER_BEARER))[1]["status"] == "completed"
    for headers, role in ((BEARER, "admin"), (VIEWER_BEARER, "viewer")):
        assert await gateway.get_json("/v1/key", headers) == (200, {"role": role})
    url = f"{gateway.url}/twilio/voice"
    form = {"CallSid": "CA2"}
    for key, expected_status in ((API_KEY, 200), (VIEWER_KEY, 403)):
        async with gateway.http.post(url, data=form, headers=sign_request(url, form, key)) as response:
            assert response.status == expected_status


@pytest.mark.parametrize(("viewer_key", "expected_status"), [(VIEWER_KEY, 403), ("", 401)])
async def test_undeclared_route_and_unset_viewer_key_are_denied(viewer_key, expected_status):
    async def get_nothing(_):
        return web.Response()

    app = web.Application(middlewares=[create_auth_middleware(API_KEY, [], viewer_key)])
    app.add_routes([web.get("/new", get_nothing)])
    async with TestClient(TestServer(app)) as client:
        assert (await client.get("/new", headers={"Authorization": f"Bearer {viewer_key}"})).status == expected_status
        assert (await client.get("/new", headers=BEARER)).status == 200
    with pytest.raises(ValueError, match="requires the method GET"):
        ApiRoute("POST", "/new", get_nothing, "Create", allows_viewer=True)
