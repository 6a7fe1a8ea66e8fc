"""The route that serves a call's recording."""

from aiohttp import hdrs, web

from offhook.gateway.api.errors import ApiError
from offhook.gateway.api.routing import ApiRoute, Content
from offhook.gateway.calls.controller import CallController, UnknownCallError
from offhook.gateway.recordings.reader import RecordingReader, open_reader
from offhook.gateway.recordings.storage import RecordingStore, RecordingStoreError, encode_call_id

MEDIA_TYPE = "audio/wav"


def create_recording_route(controller: CallController, store: RecordingStore | None) -> ApiRoute:
    async def get_recording(request: web.Request) -> web.StreamResponse:
        try:
            record = await controller.get_record(request.match_info["id"])
        except UnknownCallError as error:
            raise ApiError(404, "call_not_found", str(error), "id") from error
        if not store:
            raise ApiError(404, "recordings_disabled", "Recordings are off. Start the gateway with --recordings.")
        reader = await open_reader(store, record)
        if not reader.sample_count:
            raise ApiError(404, "recording_not_found", "No audio is stored for this call.")
        return await _send_recording(request, reader, f"{encode_call_id(record.id)}.wav")

    return ApiRoute(
        "GET",
        "/calls/{id}/recording",
        get_recording,
        "Get a call's audio, with the caller on the left channel and the agent on the right",
        headers={"Range": "One range of bytes. The response then has the status 206."},
        response=[Content(MEDIA_TYPE)],
        allows_viewer=True,
    )


async def _send_recording(request: web.Request, reader: RecordingReader, file_name: str) -> web.StreamResponse:
    size = reader.byte_count
    response = web.StreamResponse(
        headers={
            hdrs.CONTENT_TYPE: MEDIA_TYPE,
            hdrs.CONTENT_DISPOSITION: f'inline; filename="{file_name}"',
            hdrs.ACCEPT_RANGES: "bytes",
            hdrs.CACHE_CONTROL: "no-store",  # A cached copy would outlive erasure.
        }
    )
    byte_range = _parse_range(request)
    start, stop, _ = (byte_range or slice(None)).indices(size)
    if start >= stop:
        error = ApiError(416, "invalid_range", f"The range is outside the recording's {size} bytes.").create_response()
        error.headers[hdrs.CONTENT_RANGE] = f"bytes */{size}"
        return error
    if byte_range:
        response.set_status(206)
        response.headers[hdrs.CONTENT_RANGE] = f"bytes {start}-{stop - 1}/{size}"
    response.content_length = stop - start
    await response.prepare(request)
    if request.method != hdrs.METH_HEAD:
        try:
            async for content in reader.iter_bytes(start, stop):
                await response.write(content)
        except (RecordingStoreError, ConnectionError):
            response.force_close()  # The status has been sent, so only a truncated body can report the failure.
    return response


def _parse_range(request: web.Request) -> slice | None:
    """RFC 9110 lets a server ignore a Range that it does not support. No If-Range can match, as there is no ETag."""
    if hdrs.RANGE not in request.headers or hdrs.IF_RANGE in request.headers:
        return None
    try:
        return request.http_range
    except ValueError:
        return None
