"""Serves the console's static files. They need no API key: the page prompts for one, and then uses the public API."""

from functools import partial
from pathlib import Path

from aiohttp import web

STATIC_DIRECTORY = Path(__file__).parent / "static"
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "media-src blob:",
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",  # With no Trusted Types policy, no string can become markup.
)
HEADERS = {
    "Content-Security-Policy": "; ".join(CONTENT_SECURITY_POLICY),
    "Cache-Control": "no-cache",  # Otherwise a browser could mix old and new modules after an upgrade.
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_console_routes() -> list[web.RouteDef]:
    page = STATIC_DIRECTORY / "index.html"
    assets = [file for file in STATIC_DIRECTORY.rglob("*") if file.suffix in CONTENT_TYPES and file != page]
    files = {"/": page} | {f"/console/{file.relative_to(STATIC_DIRECTORY).as_posix()}": file for file in assets}
    return [web.get(path, partial(_serve_file, file)) for path, file in files.items()]


async def _serve_file(file: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(file, headers=HEADERS | {"Content-Type": f"{CONTENT_TYPES[file.suffix]}; charset=utf-8"})
