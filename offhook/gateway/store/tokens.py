"""Single-use tokens, each of which admits one stream of one call."""

import hashlib
import secrets

from redis.asyncio import Redis

from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import LEASE_S
from offhook.gateway.store.schema import decode_config, encode_config

APP_TOKEN_TTL_S = 4 * 3600  # The user's app can dial out or queue the caller before the stream starts.


class StreamTokenStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def issue_token(self, config: SessionConfig) -> str:
        token = secrets.token_urlsafe(24)
        ttl_s = APP_TOKEN_TTL_S if config.relay else LEASE_S
        await self._redis.set(_get_token_key(token), encode_config(config), ex=ttl_s)
        return token

    async def redeem_token(self, token: str, call_id: str) -> SessionConfig | None:
        """Return the token's config, or None unless the token is unused and was issued for `call_id`."""
        stored = await self._redis.getdel(_get_token_key(token))
        config = decode_config(stored) if stored else None
        return config if config and config.call_id == call_id else None


def _get_token_key(token: str) -> str:
    return f"offhook:token:{hashlib.sha256(token.encode()).hexdigest()}"
