"""A small ConversationRelay app that takes a table booking.

Run each command in its own terminal:

    python examples/agent.py
    offhook serve --agent-url ws://127.0.0.1:8081/ --greeting "Hello! How many people is the table for?"

Set the same TWILIO_AUTH_TOKEN for both or, without a Twilio account, the same OFFHOOK_API_KEY (docs/settings.md).
If the gateway connects to another address, such as a proxy's, set OFFHOOK_AGENT_URL to that address for both.
"""

import json
import os

from aiohttp import web
from twilio.request_validator import RequestValidator


def get_secret() -> str | None:
    names = ("TWILIO_AUTH_TOKEN", "TWILIO_SIGNING_KEY", "OFFHOOK_API_KEY")
    return next(filter(None, map(os.environ.get, names)), None)


def has_valid_signature(request: web.Request) -> bool:
    """The signature covers the configured URL, with or without a trailing slash, and its query as form fields."""
    url = os.environ.get("OFFHOOK_AGENT_URL", f"ws://{request.host}").partition("?")[0].removesuffix("/")
    validator = RequestValidator(get_secret())
    signature = request.headers.get("X-Twilio-Signature", "")
    return any(validator.validate(url + suffix, dict(request.query), signature) for suffix in ("", "/"))


async def handle_call(request: web.Request) -> web.WebSocketResponse:
    if not has_valid_signature(request):
        raise web.HTTPForbidden
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    party_size = ""
    digits = ""

    async def send_text(text: str) -> None:
        await socket.send_json({"type": "text", "token": text, "last": True})

    async for frame in socket:
        match frame.json():
            case {"type": "dtmf", "digit": "#"} if party_size:
                await send_text("You are booked for 7:30 p.m. Goodbye!")
                await socket.send_json({"type": "end", "handoffData": json.dumps({"party": party_size})})
            case {"type": "dtmf", "digit": "#" | "*"}:
                party_size = digits = ""
                await send_text("How many people is the table for?")
            case {"type": "dtmf", "digit": digit}:
                digits += digit
                party_size = digits
                await send_text(f"I have: {party_size}\nPress the pound key if that is right, or star to start again.")
            case {"type": "prompt", "voicePrompt": party_size}:
                digits = ""
                await send_text(f"I have: {party_size}\nPress the pound key if that is right, or tell me again.")
    return socket


app = web.Application()
app.router.add_get("/", handle_call)

if __name__ == "__main__":
    if not get_secret():
        raise SystemExit("Set TWILIO_AUTH_TOKEN or OFFHOOK_API_KEY to the same value as the gateway's.")
    web.run_app(app, host="127.0.0.1", port=8081)
