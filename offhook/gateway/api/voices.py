"""Routes for the model's built-in voices and for saved voices."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal

import structlog
from aiohttp import web
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from offhook.errors import InvalidFieldError
from offhook.gateway.api.bodies import (
    ListBody,
    create_json_response,
    get_field_names,
    parse_query_parameters,
    reject_unknown_names,
)
from offhook.gateway.api.errors import ApiError
from offhook.gateway.api.routing import ApiRoute, Content
from offhook.gateway.api.uploads import read_form
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.saved_voices.library import BASE_MODEL_REQUIRED, UnreadableVoice, VoiceLibrary
from offhook.gateway.saved_voices.names import VoiceExistsError, is_built_in
from offhook.gateway.saved_voices.recording import MAX_FILE_BYTES
from offhook.gateway.saved_voices.voice import SavedVoice, VoiceMetadata, create_saved_voice, parse_export

log = structlog.get_logger()

MAX_EXPORT_BYTES = 4 * 2**20  # The longest recording takes 2 MB in base64.


class VoiceForm(Struct):
    name: str
    audio: bytes
    consent: bool
    transcript: str = ""
    replace: bool = False


class ReplaceParameters(Struct):
    replace: bool = False


class NameParameters(Struct):
    name: str


class VoiceInfo(Struct, kw_only=True):
    """A voice in a list. The fields after `obstacle` are those of a saved voice."""

    id: str
    name: str
    kind: Literal["built-in", "embedding", "in-context", "unreadable"]
    speakable: bool
    obstacle: str | UnsetType | None = UNSET
    format: int | UnsetType = UNSET
    transcript: str | UnsetType = UNSET
    description: str | UnsetType = UNSET
    consent: bool | UnsetType = UNSET
    consented_at: datetime | UnsetType = UNSET
    sha256: str | UnsetType = UNSET


class VoiceList(ListBody, kw_only=True):
    model: str
    languages: Sequence[str]
    can_clone: bool
    follows_instructions: bool
    data: list[VoiceInfo]


class DeletedVoice(Struct):
    id: str
    deleted: bool = True


def create_voice_routes(engine: EngineHandle) -> list[ApiRoute]:
    path = "/voices/{name:[^/]+}"
    form = [Content("multipart/form-data", VoiceForm)]
    saving: dict[str, Any] = {"query": ReplaceParameters, "response": VoiceInfo, "status": 201}
    delete_voice = partial(_delete_voice, engine)
    return [
        ApiRoute("GET", "/voices", partial(_list_voices, engine), "List voices", response=VoiceList),
        ApiRoute("POST", "/voices", partial(_add_voice, engine), "Clone a voice", request=form, **saving),
        ApiRoute(
            "DELETE", "/voices", delete_voice, "Delete a voice by query", query=NameParameters, response=DeletedVoice
        ),
        ApiRoute("GET", path, partial(_export_voice, engine), "Export a voice", response=SavedVoice),
        ApiRoute("PUT", path, partial(_import_voice, engine), "Import a voice", request=SavedVoice, **saving),
        ApiRoute("DELETE", path, delete_voice, "Delete a voice", response=DeletedVoice),
    ]


async def _list_voices(engine: EngineHandle, _: web.Request) -> web.Response:
    loaded = engine.require_loaded()
    library = loaded.voices
    capabilities = loaded.voices.capabilities
    built_in = [VoiceInfo(id=name, name=name, kind="built-in", speakable=True) for name in capabilities.voices]
    listing = VoiceList(
        model=loaded.synthesizer.model,
        languages=capabilities.languages,
        can_clone=capabilities.can_clone,
        follows_instructions=capabilities.follows_instructions,
        data=built_in + [_describe_voice(library, metadata) for metadata in await library.list_voices()],
    )
    return create_json_response(listing)


async def _add_voice(engine: EngineHandle, request: web.Request) -> web.Response:
    library = engine.require_loaded().voices
    if not library.capabilities.can_clone:
        raise ApiError(400, "cannot_clone", f"This model cannot clone voices. {BASE_MODEL_REQUIRED}")
    replace = _get_replace_parameter(request)
    expected = "Send a multipart form with name, audio, consent and, if you have one, transcript."
    fields = await asyncio.to_thread(_read_fields, await read_form(request, "audio", MAX_FILE_BYTES, expected))
    replace |= _parse_replace(_decode_field(fields, "replace") or "false")
    return await _save_voice(library, await asyncio.to_thread(_parse_voice_form, fields), replace=replace)


async def _export_voice(engine: EngineHandle, request: web.Request) -> web.Response:
    library = engine.require_loaded().voices
    name = request.match_info["name"]
    if voice := await library.get_voice(name):
        return create_json_response(voice)
    raise _create_not_found_error(library, name)


async def _import_voice(engine: EngineHandle, request: web.Request) -> web.Response:
    library = engine.require_loaded().voices
    replace = _get_replace_parameter(request)
    body = await request.clone(client_max_size=MAX_EXPORT_BYTES).read()
    voice = await asyncio.to_thread(parse_export, body, request.match_info["name"])
    return await _save_voice(library, voice, replace=replace)


async def _delete_voice(engine: EngineHandle, request: web.Request) -> web.Response:
    library = engine.require_loaded().voices
    if not (name := request.match_info.get("name") or parse_query_parameters(request.query, ["name"]).get("name")):
        raise InvalidFieldError("name", "name is missing. Send DELETE /v1/voices/NAME or /v1/voices?name=NAME.")
    if not await library.delete_voice(name):
        raise _create_not_found_error(library, name)
    log.info("voice deleted", name=name)
    return create_json_response(DeletedVoice(name))


async def _save_voice(library: VoiceLibrary, voice: SavedVoice, *, replace: bool) -> web.Response:
    try:
        await library.save_voice(voice, replace=replace)
    except VoiceExistsError as error:
        raise ApiError(409, "voice_exists", str(error), error.field) from error
    log.info("voice saved", name=voice.name, kind=voice.kind)
    return create_json_response(_describe_voice(library, voice.metadata), 201)


def _describe_voice(library: VoiceLibrary, metadata: VoiceMetadata | UnreadableVoice) -> VoiceInfo:
    name = metadata.name
    if isinstance(metadata, UnreadableVoice):
        return VoiceInfo(id=name, name=name, kind="unreadable", speakable=False, obstacle=metadata.cause)
    reason = library.get_unavailable_reason(name)
    return VoiceInfo(id=name, kind=metadata.kind, speakable=not reason, obstacle=reason, **asdict(metadata))


def _get_replace_parameter(request: web.Request) -> bool:
    return _parse_replace(parse_query_parameters(request.query, ["replace"]).get("replace", "false"))


def _parse_replace(text: str) -> bool:
    if (text := text.strip().lower()) not in ("true", "false"):
        raise InvalidFieldError("replace", "replace must be true or false.")
    return text == "true"


def _parse_voice_form(fields: Mapping[str, bytes]) -> SavedVoice:
    if "audio" not in fields:
        raise InvalidFieldError("audio", "audio is missing. Send the recording as a file.")
    return create_saved_voice(
        _decode_field(fields, "name"),
        fields["audio"],
        consent=_decode_field(fields, "consent").strip().lower() == "true",
        transcript=_decode_field(fields, "transcript"),
    )


def _decode_field(fields: Mapping[str, bytes], name: str) -> str:
    try:
        return fields.get(name, b"").decode()
    except UnicodeError:
        raise InvalidFieldError(name, f"{name} is not valid UTF-8.") from None


def _read_fields(form: Mapping[str, object]) -> dict[str, bytes]:
    fields = {name: _read_field(value) for name, value in form.items()}
    # Otherwise a misspelled transcript field would silently create an embedding voice.
    reject_unknown_names("field", fields, get_field_names(VoiceForm))
    return fields


def _read_field(value: object) -> bytes:
    """Return a form field's bytes. Any field may be sent as a file."""
    if isinstance(value, web.FileField):
        with value.file as file:
            return file.read()
    return bytes(value) if isinstance(value, bytes | bytearray) else str(value).encode(errors="surrogatepass")


def _create_not_found_error(library: VoiceLibrary, name: str) -> ApiError:
    cause = "There is no saved voice with this name."
    if is_built_in(name, library.capabilities):
        cause = "This voice is built in. Only a saved voice can be exported or deleted."
    return ApiError(404, "voice_not_found", cause, "name")
