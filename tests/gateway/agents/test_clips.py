"""Where `play` may fetch from. Only loopback is ever named in a URL or a resolver's answer."""

import socket

import aiohttp
import pytest
from aiohttp import web

from offhook.errors import OffhookError
from offhook.gateway.agents.relay import clips


@pytest.mark.parametrize(
    "address",
    [
        *("10.0.0.1", "100.64.0.1", "169.254.0.1", "0.0.0.0", "192.0.0.192", "224.0.0.1", "168.63.129.16"),
        *("::", "fe80::1%eth0", "fec0::1", "fd00::1", "ff0e::1", "::10.0.0.1", "::ffff:10.0.0.1", "::ffff:0:a00:1"),
        *("64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:a00:1::"),
    ],
)
def test_private_addresses_are_not_public(address):
    assert not clips._is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8", "2606:4700::1"])
def test_global_addresses_are_public(address):
    assert clips._is_public(address)


@pytest.fixture
def requested_paths(app, monkeypatch):
    """Resolve every name to the app, and return the list that collects the requested paths."""

    async def resolve(_, host, port, family):
        return [{"hostname": host, "host": "127.0.0.1", "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    async def handle_request(request):
        paths.append(request.path)
        if "to" in request.query:
            raise web.HTTPFound(request.query["to"])
        response = web.Response(body=bytes(2**20))
        response.enable_compression()
        return response

    paths = []
    app.pages = {"/clip": handle_request, "/moved": handle_request}
    monkeypatch.setattr(aiohttp.ThreadedResolver, "resolve", resolve)
    return paths


@pytest.mark.parametrize(
    "host",
    ["cdn.test", "127.0.0.1", "127.0.0.1.", "127.1", "2130706433", "0x7f.1", "[::ffff:7f00:1]", "a.test@127.0.0.1"],
)
async def test_private_address_is_blocked_in_any_notation_and_after_redirect(app, requested_paths, host):
    url = f"{app.url}/clip".replace("127.0.0.1", host)
    for source in (url, f"{app.url.replace('127.0.0.1', 'a.test')}/moved?to={url}"):
        with pytest.raises(OffhookError, match="could not be fetched"):
            await clips.fetch_clip(source, ["a.test"])
    assert requested_paths == ["/moved"]


async def test_file_redirect_and_oversized_decompressed_body_are_rejected(app, requested_paths, monkeypatch):
    monkeypatch.setattr(clips, "MAX_BYTES", 2**19)
    for path, cause in (("/moved?to=file:///clip.wav", "Redirect"), ("/clip", "over 512 KiB")):
        with pytest.raises(OffhookError, match=cause):
            await clips.fetch_clip(app.url + path, ["127.0.0.1"])
