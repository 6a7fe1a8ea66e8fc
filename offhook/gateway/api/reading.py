"""POST /v1/reading: returns the normalized form of a text, without synthesizing it."""

import asyncio
from functools import partial
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from offhook.gateway.api.bodies import convert_fields, create_json_response, parse_object
from offhook.gateway.api.routing import ApiRoute
from offhook.gateway.api.speech.options import SpeechOptions
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.field_types import Name
from offhook.text.lexicon import Lexicon
from offhook.text.normalizer import TextNormalizer
from offhook.text.sentences import split_windows
from offhook.text.streaming import STEP_INTERVAL_S

MAX_CHARS = 5000


class ReadingRequest(Struct, forbid_unknown_fields=True):
    input: Annotated[str, Meta(max_length=MAX_CHARS)]
    voice: Name | None = None  # With Piper, the voice determines the language.
    language: Name | None = None


class Reading(Struct):
    language: str | None
    text: str


def create_reading_routes(engine: EngineHandle, lexicon: Lexicon) -> list[ApiRoute]:
    handler = partial(_post_reading, engine, lexicon)
    return [ApiRoute("POST", "/reading", handler, "Normalize a text", request=ReadingRequest, response=Reading)]


async def _post_reading(engine: EngineHandle, lexicon: Lexicon, request: web.Request) -> web.Response:
    body = convert_fields(parse_object(await request.read()), ReadingRequest)
    options = SpeechOptions(voice=body.voice, language=body.language)
    language = engine.require_ready().synthesizer.resolve_voice(options.build_voice(engine)).language
    normalizer = TextNormalizer(language, lexicon)
    segments = []
    for window, is_last in split_windows(body.input, last=True):
        segments += normalizer.push(window, last=is_last)
        await asyncio.sleep(STEP_INTERVAL_S)  # Calls share the event loop.
    return create_json_response(Reading(language, "".join(segment.text for segment in segments).strip()))
