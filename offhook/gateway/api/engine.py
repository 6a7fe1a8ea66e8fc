"""Routes for the loaded model and the scheduler's parameters."""

import time
from dataclasses import asdict

import structlog
from aiohttp import web
from msgspec import Struct

from offhook.gateway.api.bodies import (
    ListBody,
    convert_fields,
    create_json_response,
    parse_object,
    reject_unknown_names,
)
from offhook.gateway.api.routing import ApiRoute
from offhook.gateway.engine_handle import EngineHandle
from offhook.synthesis import SchedulerConfig

log = structlog.get_logger()


class Model(Struct, kw_only=True):
    id: str
    object: str = "model"
    created: int
    owned_by: str = "offhook"


class ModelList(ListBody):
    data: list[Model]


def create_engine_routes(engine: EngineHandle) -> list[ApiRoute]:
    started_at = int(time.time())

    async def list_models(_: web.Request) -> web.Response:
        return create_json_response(ModelList([Model(id=engine.require_ready().synthesizer.model, created=started_at)]))

    async def get_tuning(_: web.Request) -> web.Response:
        return create_json_response(engine.require_ready().synthesizer.scheduler_config)

    async def update_tuning(request: web.Request) -> web.Response:
        changes = parse_object(await request.read())
        synthesizer = engine.require_ready().synthesizer
        parameters = asdict(synthesizer.scheduler_config)
        reject_unknown_names("parameter", changes, parameters)
        synthesizer.scheduler_config = convert_fields(parameters | changes, SchedulerConfig)
        log.info("engine tuned", **changes)
        return create_json_response(synthesizer.scheduler_config)

    return [
        ApiRoute("GET", "/models", list_models, "List models", response=ModelList),
        ApiRoute("GET", "/tuning", get_tuning, "Get the tuning", response=SchedulerConfig),
        ApiRoute(
            "PATCH", "/tuning", update_tuning, "Update the tuning", request=SchedulerConfig, response=SchedulerConfig
        ),
    ]
