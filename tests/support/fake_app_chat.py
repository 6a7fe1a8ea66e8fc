"""A scripted OpenAI-compatible chat server, mounted on the fake app."""

import asyncio
import json
from contextlib import suppress

from aiohttp import web
from twilio.request_validator import RequestValidator

from tests.support.gateway import AUTH_TOKEN

STALL = object()
DISCONNECT = object()


def serve_completions(app, *responses):
    """Serve each of `responses` in turn, repeating the last. Return the list that collects the requests.

    A response is an HTTP status, a `web.Response`, DISCONNECT, a function from the request's JSON to a response, or
    a list of events. An event is a token, a chunk, raw bytes, a delay in seconds, STALL or DISCONNECT.
    """
    requests = []

    async def handle_completion(request):
        requests.append(await request.json() | {"key": request.headers.get("Authorization")})
        script = responses[min(len(requests), len(responses)) - 1]
        if callable(script):
            script = script(requests[-1])
        if isinstance(script, web.Response):
            return script
        if isinstance(script, int):
            return web.Response(status=script)
        response = web.StreamResponse()
        with suppress(ConnectionError):
            if script is DISCONNECT:
                request.transport.close()
                return response
            await response.prepare(request)
            await response.write(b': ping\n\ndata: {"choices": [{"delta": {"role": "assistant"}}]}\n\n')
            for event in script:
                await _send_event(request, response, event)
            await response.write(b"data: [DONE]\n\n")
        return response

    app.pages["/v1/chat/completions"] = handle_completion
    return requests


def build_chunk(content, **choice_fields):
    return {"choices": [{"delta": {"content": content}, **choice_fields}]}


async def _send_event(request, response, event):
    if event is STALL:
        while request.transport:
            await asyncio.sleep(0.01)
    elif event is DISCONNECT:
        await asyncio.sleep(0.05)  # The client discards unread data when the connection fails.
        request.transport.close()
    elif isinstance(event, float):
        await asyncio.sleep(event)
    elif isinstance(event, bytes):
        await response.write(event)
    else:
        await response.write(
            f"data: {json.dumps(build_chunk(event) if isinstance(event, str) else event)}\n\n".encode()
        )


def build_tool_chunk(name, index=0, /, **arguments):
    return build_delta_chunk(
        index=index, id=f"call_{index}", function={"name": name, "arguments": json.dumps(arguments)}
    )


def build_delta_chunk(**tool_call_delta):
    return {"choices": [{"delta": {"tool_calls": [tool_call_delta]}}]}


def get_tool_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def serve_conversation(app, *responses, summary='{"summary": "A call."}'):
    """Like `serve_completions`, but warm-ups and summaries get their own responses, and are not in `responses`."""
    call_requests = []

    def select_response(request):
        system_prompt = request["messages"][0]["content"]
        if system_prompt.startswith("You review"):
            return [summary]
        if "The call's details" not in system_prompt:
            return ["Ready."]
        call_requests.append(request)
        response = responses[min(len(call_requests), len(responses)) - 1]
        return response(request) if callable(response) else response

    app.chat_requests = serve_completions(app, select_response)
    return call_requests


def serve_tool(app, path, respond):
    """Serve a tool whose `respond` maps the request's JSON to a response or text. Return the list of requests."""
    requests = []

    async def handle_request(request):
        signature = request.headers["X-Twilio-Signature"]
        assert RequestValidator(AUTH_TOKEN).validate(str(request.url), await request.text(), signature)
        requests.append(await request.json())
        response = respond(requests[-1])
        response = await response if asyncio.iscoroutine(response) else response
        return web.Response(text=response) if isinstance(response, str) else response

    app.pages[path] = handle_request
    return requests
