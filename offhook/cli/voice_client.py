"""A synchronous client for a running gateway's /v1/voices."""

import asyncio
import io
from pathlib import Path
from urllib.parse import quote

import aiohttp
import msgspec

from offhook.cli.address import Address
from offhook.cli.client_key import load_client_key
from offhook.client import GatewayClient, ResponseError
from offhook.errors import OffhookError
from offhook.gateway.saved_voices.names import validate_name_syntax, validate_new_name
from offhook.gateway.saved_voices.recording import MAX_FILE_BYTES
from offhook.gateway.saved_voices.voice import SavedVoice, parse_export
from offhook.voices import ReferenceAudio, normalize_voice_name

CLONING_TIMEOUT = aiohttp.ClientTimeout(total=300)


class VoiceSummary(msgspec.Struct):
    name: str
    kind: str
    obstacle: str | None = None


class _VoiceList(msgspec.Struct):
    data: list[VoiceSummary]


class VoiceClient:
    def __init__(self, address: Address) -> None:
        self._server = GatewayClient(address.base_url, load_client_key(address.data_dir))

    def list_voices(self) -> list[VoiceSummary]:
        return self._call_api("GET", None, _VoiceList).data

    def add_voice(self, name: str, audio: Path, transcript: str, *, replace: bool) -> VoiceSummary:
        form = aiohttp.FormData({"name": validate_new_name(name), "consent": "true"})
        # Sent as bytes, so that the gateway reports an argument that is not UTF-8.
        form.add_field("transcript", transcript.encode(errors="surrogateescape"), filename="transcript")
        form.add_field("audio", io.BytesIO(_read_file(audio)), filename="recording")
        return self._call_api("POST", None, VoiceSummary, form, replace=replace)

    def get_voice(self, name: str) -> SavedVoice:
        return self._call_api("GET", name, SavedVoice)

    async def load_reference(self, name: str) -> ReferenceAudio:
        """If `name` ends in .json, read that exported voice, which needs no gateway."""
        is_file = name.lower().endswith(".json")
        voice = read_voice_file(Path(name)) if is_file else await asyncio.to_thread(self.get_voice, name)
        return voice.decode_reference()

    def save_voice(self, voice: SavedVoice, *, replace: bool) -> VoiceSummary:
        return self._call_api("PUT", voice.name, VoiceSummary, io.BytesIO(msgspec.json.encode(voice)), replace=replace)

    def has_voice(self, name: str) -> bool:
        return any(normalize_voice_name(voice.name) == normalize_voice_name(name) for voice in self.list_voices())

    def delete_voice(self, name: str) -> None:
        self._call_api("DELETE", name, object)

    def _call_api[T](
        self, method: str, name: str | None, response_type: type[T], body: object = None, *, replace: bool = False
    ) -> T:
        path = "/v1/voices" + ("" if name is None else f"/{quote(validate_name_syntax(name), safe='')}")
        path += "?replace=true" if replace else ""

        async def send_request() -> object:
            async with self._server as server:
                return await server.send_request(method, path, data=body, timeout=CLONING_TIMEOUT)

        try:
            return msgspec.convert(asyncio.run(send_request()), response_type)
        except ResponseError:
            raise
        except (OffhookError, msgspec.ValidationError) as error:
            raise OffhookError(
                f"No gateway answers. {error}. Start one with `offhook serve`, or give --url."
            ) from error


def read_voice_file(path: Path, name: str | None = None) -> SavedVoice:
    return parse_export(_read_file(path), name)


def _read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise OffhookError(f"{path} is too long: it may have at most {MAX_FILE_BYTES // 2**20} MiB.")
    return content
