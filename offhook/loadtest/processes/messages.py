"""The messages between a load test and its child processes, as length-prefixed pickles on a private socket pair."""

import asyncio
import io
import pickle
import struct
from collections import Counter
from typing import Any, NamedTuple

from offhook.client import GatewayClient
from offhook.loadtest.processes.shard import Shard, ShardedLoad

_HEADER = struct.Struct("<Q")


class ShardJob(NamedTuple):
    """The parent's first message. The child answers with empty counts once it is ready.

    The parent then sends the origin of its monitor's clock, which starts the load, and EOF stops it.
    """

    server_url: str
    api_key: str
    pickled_load: bytes
    shard: Shard


class ShardResults(NamedTuple):
    """The child's last message. Until then, it sends its counts periodically."""

    results: Any
    counts: Counter[str]
    lags_s: list[float]


def write_message(writer: asyncio.StreamWriter, message: object) -> None:
    if not writer.is_closing():  # Otherwise the peer has exited, which `read_message` reports.
        payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        writer.writelines([_HEADER.pack(len(payload)), payload])


async def read_message(reader: asyncio.StreamReader) -> Any:
    """Return the next message, or None at EOF."""
    try:
        [size] = _HEADER.unpack(await reader.readexactly(_HEADER.size))
        return pickle.loads(await reader.readexactly(size))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


def pickle_load(load: ShardedLoad[Any]) -> bytes:
    """Pickle `load` without its GatewayClient, whose connections belong to this process."""

    class LoadPickler(pickle.Pickler):
        def persistent_id(self, value: object) -> str | None:
            return "server" if isinstance(value, GatewayClient) else None

    LoadPickler(file := io.BytesIO()).dump(load)
    return file.getvalue()


def unpickle_load(data: bytes, server: GatewayClient) -> ShardedLoad[Any]:
    class LoadUnpickler(pickle.Unpickler):
        def persistent_load(self, _: object) -> GatewayClient:
            return server

    load: ShardedLoad[Any] = LoadUnpickler(io.BytesIO(data)).load()
    return load
