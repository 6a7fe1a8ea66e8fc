"""Saved voices in Redis. These keys never expire.

Two hashes are keyed by normalized voice name: one holds each voice's metadata, and the other its recording.
"""

import secrets
from typing import Any, cast

import msgspec
from redis.asyncio import Redis

from offhook.errors import InvalidFieldError
from offhook.gateway.saved_voices.voice import SavedVoice, parse_metadata
from offhook.gateway.store.compaction import REQUEST_KEY
from offhook.voices import normalize_voice_name

MAX_VOICES = 200
METADATA_KEY = "offhook:voices"
RECORDINGS_KEY = "offhook:voices:recordings"
REVISION_KEY = "offhook:voices:revision"

_KEYS = (METADATA_KEY, RECORDINGS_KEY, REVISION_KEY, REQUEST_KEY)
# Reads and deletions are scripts, because Redis rejects every transaction while it is out of memory.
_GET_SCRIPT = "return {redis.call('hget', KEYS[1], ARGV[1]), redis.call('hget', KEYS[2], ARGV[1])}"
_SAVE_SCRIPT = """
local metadata, recordings, revision, compaction_request = unpack(KEYS)
local name, new_revision, replace, limit = unpack(ARGV, 1, 4)
local exists = redis.call('hexists', metadata, name) == 1
if exists and replace == '0' then return 'exists' end
if not exists and redis.call('hlen', metadata) >= tonumber(limit) then return 'full' end
redis.call('hset', metadata, name, ARGV[5])
redis.call('hset', recordings, name, ARGV[6])
redis.call('set', revision, new_revision)
if exists then redis.call('incr', compaction_request) end
return 'saved'
"""
_DELETE_SCRIPT = """
local metadata, recordings, revision, compaction_request = unpack(KEYS)
if redis.call('hdel', metadata, ARGV[1]) + redis.call('hdel', recordings, ARGV[1]) == 0 then return 0 end
redis.call('set', revision, ARGV[2])
return redis.call('incr', compaction_request)
"""


class VoiceStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def get_revision(self) -> bytes:
        """Return a value that changes on every write. It is random, because a counter could repeat after data loss."""
        return cast(bytes, await self._redis.get(REVISION_KEY) or b"")

    async def list_metadata(self) -> dict[str, bytes]:
        """Return each voice's metadata undecoded, because another release may have written it."""
        fields = cast(dict[bytes, bytes], await self._redis.hgetall(METADATA_KEY))
        return {key.decode(errors="replace"): metadata for key, metadata in fields.items()}

    async def get_voice(self, name: str) -> SavedVoice | None:
        metadata, audio = await self._run_script(_GET_SCRIPT, name)
        return SavedVoice(**msgspec.structs.asdict(parse_metadata(metadata)), audio=audio or b"") if metadata else None

    async def save_voice(self, voice: SavedVoice, *, replace: bool = True) -> bool:
        """Save `voice` and return True, or return False if its normalized name exists and `replace` is False."""
        arguments = secrets.token_hex(8), int(replace), MAX_VOICES, msgspec.json.encode(voice.metadata), voice.audio
        if (result := await self._run_script(_SAVE_SCRIPT, voice.name, *arguments)) == b"full":
            raise InvalidFieldError("name", f"There are {MAX_VOICES} saved voices, which is the limit. Delete one.")
        return bool(result == b"saved")

    async def delete_voice(self, name: str) -> bool:
        """Delete a voice in any format, and return whether it existed."""
        return bool(await self._run_script(_DELETE_SCRIPT, name, secrets.token_hex(8)))

    async def _run_script(self, script: str, name: str, *arguments: str | bytes | int) -> Any:
        return await self._redis.eval(script, len(_KEYS), *_KEYS, normalize_voice_name(name), *arguments)
