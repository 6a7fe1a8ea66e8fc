"""The stored format. Each chunk is a mu-law WAV object at DATE/CALL_ID/vFORMAT-SESSION_START-CHUNK_START.wav.

DATE is the UTC date on which the call started. The two starts are offsets.
"""

import asyncio
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from obstore.store import LocalStore

from offhook.errors import OffhookError
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.recordings.audio import CHANNEL_COUNT, MULAW, WAV_HEADER_BYTES, Span, build_wav_header
from offhook.gateway.recordings.backends import BACKEND_ERRORS, Backend, delete_staged_files, describe_backend_error
from offhook.gateway.store.schema import UnknownFormatError

FORMAT = 1

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_SAFE_CALL_ID = re.compile(r"\w[\w:.=-]{0,199}", re.ASCII)
_CHUNK_OF_ANY_FORMAT = re.compile(r"/v(\d+)-[^/]*$")
_CHUNK = re.compile(rf"/v{FORMAT}-(\d+)-(\d+)\.wav$")


class RecordingStoreError(OffhookError):
    pass


class StoredChunk(NamedTuple):
    session_start: int
    span: Span
    path: str


def get_prefix(record: CallRecord) -> str:
    return f"{record.started_at.date()}/{encode_call_id(record.id)}"


def encode_call_id(call_id: str) -> str:
    """Return `call_id` as one path segment. A carrier chooses the id, so it may contain any character."""
    return call_id if _SAFE_CALL_ID.fullmatch(call_id) else hashlib.sha256(call_id.encode()).hexdigest()


def get_chunk_path(prefix: str, session_start: int, chunk_start: int) -> str:
    return f"{prefix}/v{FORMAT}-{session_start:010}-{chunk_start:010}.wav"


class RecordingStore:
    """Every method may raise RecordingStoreError."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def write_chunk(self, path: str, mulaw: bytearray) -> None:
        """Create or atomically replace the chunk at `path`."""
        with _translate_errors():
            content = build_wav_header(MULAW, len(mulaw) // CHANNEL_COUNT) + mulaw
            await self._backend.put_async(path, content, use_multipart=False)

    async def read_chunk(self, path: str) -> bytearray:
        with _translate_errors():
            content = await (await self._backend.get_async(path)).bytes_async()
        return bytearray(memoryview(content)[WAV_HEADER_BYTES:])

    async def list_chunks(self, prefix: str) -> list[StoredChunk]:
        """Return a call's chunks, ordered by session and then by offset, or raise UnknownFormatError."""
        chunks = []
        for path, size in (await self._list_objects(prefix)).items():
            if not (match := _CHUNK.search(path)):
                name = path.rpartition("/")[2]
                raise UnknownFormatError(f"The recording has the file {name}; this release reads format {FORMAT}.")
            session_start, start = map(int, match.groups())
            sample_count = max(0, size - WAV_HEADER_BYTES) // CHANNEL_COUNT
            chunks.append(StoredChunk(session_start, Span(start, start + sample_count), path))
        return sorted(chunks)

    async def delete_recording(self, prefix: str) -> None:
        """Delete a call's chunks in any format, and no other object."""
        if isinstance(self._backend, LocalStore) and (root := self._backend.prefix):
            with _translate_errors():
                await asyncio.to_thread(delete_staged_files, root / prefix)
        while paths := list(await self._list_objects(prefix)):
            # Another node may be deleting the same files.
            with _translate_errors(), suppress(FileNotFoundError):
                await self._backend.delete_async(paths)
                return

    async def list_dates(self) -> list[str]:
        return [name for name in await self.list_directories(None) if _DATE.fullmatch(name)]

    async def list_directories(self, prefix: str | None) -> list[str]:
        with _translate_errors():
            listing = await self._backend.list_with_delimiter_async(prefix)
        return [path.rpartition("/")[2] for path in listing["common_prefixes"]]

    async def _list_objects(self, prefix: str) -> dict[str, int]:
        """Return the size of each chunk by path."""
        with _translate_errors():
            listing = await self._backend.list_with_delimiter_async(prefix)
        return {item["path"]: item["size"] for item in listing["objects"] if _CHUNK_OF_ANY_FORMAT.search(item["path"])}


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except BACKEND_ERRORS as error:
        raise RecordingStoreError(describe_backend_error(error)) from error
