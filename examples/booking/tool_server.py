"""The tools of the booking line in agents.toml. It keeps bookings in memory, and charges no card.

Run each command in its own terminal, with the same TWILIO_AUTH_TOKEN or, without Twilio, the same OFFHOOK_API_KEY:

    python examples/booking/tool_server.py
    offhook serve --agents examples/booking/agents.toml --llm-url http://127.0.0.1:11434/v1 --llm-model qwen3

Calls to +12025550177 reach the agent. To call it with scripted callers:

    offhook test examples/booking/scenarios
"""

import os
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from twilio.request_validator import RequestValidator

PORT = 9001


class BookingTools:
    """A response's body is what the model reads, so an error is a sentence that it can act on."""

    def __init__(self) -> None:
        self.bookings: dict[str, dict[str, Any]] = {
            "B1": {"name": "Ada", "time": "2030-01-31 19:30", "party_size": 2, "is_paid": True}
        }

    async def find_booking(self, request: web.Request) -> web.Response:
        return web.json_response(self._get_booking((await request.json())["arguments"]["reference"]))

    async def book_table(self, request: web.Request) -> web.Response:
        body = await request.json()
        reference = f"B{len(self.bookings) + 1}"
        self.bookings[reference] = body["arguments"] | {"phone": body["call"]["from"], "is_paid": False}
        return web.json_response({"reference": reference})

    async def pay_deposit(self, request: web.Request) -> web.Response:
        arguments = (await request.json())["arguments"]
        booking = self._get_booking(arguments["reference"])
        if not (arguments["card"].isdecimal() and 13 <= len(arguments["card"]) <= 19):
            raise web.HTTPPaymentRequired(text="The card was declined. Collect its number again.")
        booking["is_paid"] = True
        return web.json_response({"is_paid": True})

    def _get_booking(self, reference: str) -> dict[str, Any]:
        if booking := self.bookings.get(reference.strip().upper()):
            return booking
        raise web.HTTPNotFound(text="No booking has this reference.")


def create_app(tools: BookingTools, secret: str) -> web.Application:
    @web.middleware
    async def check_signature(request: web.Request, handler: Handler) -> web.StreamResponse:
        signature = request.headers.get("X-Twilio-Signature", "")
        if not (signature and RequestValidator(secret).validate(str(request.url), await request.text(), signature)):
            raise web.HTTPForbidden
        return await handler(request)

    app = web.Application(middlewares=[check_signature])
    app.add_routes(
        [
            web.post("/find", tools.find_booking),
            web.post("/book", tools.book_table),
            web.post("/pay", tools.pay_deposit),
        ]
    )
    return app


if __name__ == "__main__":
    names = ("TWILIO_AUTH_TOKEN", "TWILIO_SIGNING_KEY", "OFFHOOK_API_KEY")
    if not (secret := next(filter(None, map(os.environ.get, names)), None)):
        raise SystemExit(f"Set one of {', '.join(names)} to the gateway's value.")
    web.run_app(create_app(BookingTools(), secret), host="127.0.0.1", port=PORT)
