"""Downloads the audio that an app asks to play. The app's URLs must not reach the gateway's private network."""

import asyncio
import io
import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import aiohttp
import av
from aiohttp.abc import ResolveResult

from offhook.codecs import mulaw
from offhook.codecs.files import decode_audio
from offhook.errors import OffhookError
from offhook.gateway.signing import parse_exact_url
from offhook.http_client import describe_error, read_limited_body

MAX_BYTES = 20 * 2**20
MAX_SECONDS = 600
TIMEOUT_S = 8  # The app's socket is not read meanwhile, so this is shorter than the time allowed for a pong.
_IPV4_EMBEDDING_NETWORKS = ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96")  # IPv4-mapped, and NAT64.
_IPV6_GLOBAL_UNICAST = ip_network("2000::/3")
# Some or all Python versions treat these as public: IETF protocol assignments, 6to4, and Azure's host agent.
_EXTRA_PRIVATE_NETWORKS = ip_network("192.0.0.0/24"), ip_network("2002::/16"), ip_network("168.63.129.16")


class _PublicAddressResolver(aiohttp.ThreadedResolver):
    """Checks the same addresses that the connector then uses, including after each redirect."""

    def __init__(self, allowed_hosts: Collection[str]) -> None:
        super().__init__()
        self._allowed_hosts = {host.lower().replace("[", "").replace("]", "") for host in allowed_hosts}

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        self._check_addresses(host, port, [result["host"] for result in results])
        return results

    async def check_request(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        host = request.url.raw_host or ""
        if ":" in host or host.replace(".", "").isdigit():  # aiohttp does not call the resolver for IP literals.
            self._check_addresses(host, request.url.port or 0, [host])
        return await send(request)

    def _check_addresses(self, host: str, port: int, addresses: list[str]) -> None:
        if not ({host.lower(), f"{host.lower()}:{port}"} & self._allowed_hosts or all(map(_is_public, addresses))):
            raise OffhookError(f"{host} is a private address, which only the gateway's --play-allow can admit")


def _is_public(text: str) -> bool:
    address = ip_address(text)
    if any(address in network for network in _IPV4_EMBEDDING_NETWORKS):
        address = IPv4Address(address.packed[-4:])
    if address.is_multicast or (isinstance(address, IPv6Address) and address not in _IPV6_GLOBAL_UNICAST):
        return False
    return address.is_global and not any(address in network for network in _EXTRA_PRIVATE_NETWORKS)


async def fetch_clip(source: str, allowed_hosts: Collection[str]) -> bytes:
    """Return the audio at `source` as mu-law, or raise OffhookError."""
    resolver = _PublicAddressResolver(allowed_hosts)
    try:
        if (url := parse_exact_url(source)).scheme not in ("http", "https"):
            raise OffhookError("it must be an http or https URL")
        async with (
            asyncio.timeout(TIMEOUT_S),
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=resolver), middlewares=[resolver.check_request]
            ) as http,
            http.get(url) as response,
        ):
            if not response.ok:
                raise OffhookError(f"the server responded with HTTP {response.status}")
            data = await read_limited_body(response, MAX_BYTES)
    except (aiohttp.ClientError, TimeoutError, ValueError, OffhookError) as error:
        raise OffhookError(f"source could not be fetched: {describe_error(error)}.") from error
    return await asyncio.to_thread(_decode_to_mulaw, io.BytesIO(data))


def _decode_to_mulaw(file: io.BytesIO) -> bytes:
    try:
        pcm = decode_audio(file, mulaw.SAMPLE_RATE, MAX_SECONDS)
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise OffhookError("source is not audio in a supported format.") from error
    if not 0 < len(pcm) < MAX_SECONDS * mulaw.SAMPLE_RATE:
        duration_s = len(pcm) / mulaw.SAMPLE_RATE
        raise OffhookError(
            f"source must be longer than 0 s and shorter than {MAX_SECONDS} s; decoded {duration_s:.1f} s."
        )
    return mulaw.PhoneEncoder.encode_whole(pcm, mulaw.SAMPLE_RATE)
