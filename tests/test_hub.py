import asyncio

from aiohttp import web
from huggingface_hub import constants

from offhook.hub import fetch_model


async def test_fetch_reaches_hub_with_etag_timeout_above_epoll_limit(app, monkeypatch, tmp_path):
    async def handle_file(request):
        return web.Response(text="{}", headers={"ETag": "a", "X-Repo-Commit": "0" * 40})

    app.pages = {"/test/model/main/config.json": handle_file}
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", app.url + "/{repo_id}/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    directory = await asyncio.to_thread(fetch_model, "test/model", ["config.json"])
    assert (directory / "config.json").read_text() == "{}"
