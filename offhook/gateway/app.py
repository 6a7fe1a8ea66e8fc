"""Mounts the API, the console and each carrier's routes."""

from collections.abc import Iterable

from aiohttp import web
from redis.asyncio import Redis

from offhook.gateway.api.auth import create_auth_middleware, create_key_route, hide_metrics_from_proxies
from offhook.gateway.api.calls import create_call_routes
from offhook.gateway.api.do_not_call import create_do_not_call_routes
from offhook.gateway.api.engine import create_engine_routes
from offhook.gateway.api.incidents import create_incident_route
from offhook.gateway.api.monitoring import Monitoring
from offhook.gateway.api.openapi import PREFIX, create_openapi_route
from offhook.gateway.api.reading import create_reading_routes
from offhook.gateway.api.recording import create_recording_route
from offhook.gateway.api.routing import ApiRoute, Content
from offhook.gateway.api.speech import create_speech_routes
from offhook.gateway.api.speech.utterance import UtteranceManager
from offhook.gateway.api.voices import create_voice_routes
from offhook.gateway.calls.controller import CallController
from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.console import create_console_routes
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.outbound.dialer import Dialer
from offhook.gateway.recordings.storage import RecordingStore
from offhook.gateway.store.do_not_call import DoNotCallList
from offhook.gateway.store.incidents import IncidentLog
from offhook.text.lexicon import Lexicon

MAX_BODY_BYTES = 64 * 1024


def create_app(
    *,
    engine: EngineHandle,
    lexicon: Lexicon,
    utterances: UtteranceManager,
    controller: CallController,
    recordings: RecordingStore | None,
    incidents: IncidentLog,
    dialer: Dialer,
    campaign_routes: Iterable[ApiRoute],
    redis: Redis,
    monitoring: Monitoring,
    carriers: Iterable[CarrierAdapter],
    api_key: str,
    viewer_key: str,
    keyless_speech: bool,
) -> web.Application:
    speech_routes = create_speech_routes(engine, utterances)
    public_handlers = [route.handler for route in speech_routes if keyless_speech]
    api = web.Application(middlewares=[create_auth_middleware(api_key, public_handlers, viewer_key)])
    # An authenticated copy, because /metrics is not served through a proxy.
    text = [Content("text/plain")]
    metrics = ApiRoute("GET", "/metrics", monitoring.get_metrics, "Get metrics", response=text, allows_viewer=True)
    api.add_routes([metrics, create_key_route()])
    api.add_routes(speech_routes)
    api.add_routes(create_engine_routes(engine))
    api.add_routes(create_voice_routes(engine))
    api.add_routes(create_reading_routes(engine, lexicon))
    api.add_routes(create_call_routes(controller, dialer, redis))
    api.add_routes([create_recording_route(controller, recordings), create_incident_route(incidents)])
    api.add_routes(campaign_routes)
    api.add_routes(create_do_not_call_routes(DoNotCallList(redis)))

    app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[hide_metrics_from_proxies])
    app.add_routes(monitoring.create_routes())
    for carrier in carriers:
        app.add_routes(carrier.create_routes())
    app.add_routes(create_console_routes())
    app.add_routes([create_openapi_route(api)])
    app.add_subapp(PREFIX, api)
    return app
