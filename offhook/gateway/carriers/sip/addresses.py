"""Parses and validates the SIP settings, without importing the SIP stack."""

from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

from offhook.errors import OffhookError

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


class PublicAddress(NamedTuple):
    """The address at which peers reach a node that is behind NAT."""

    host: Address
    port: int

    def build_contact_uri(self, user: str, transport: str) -> str:
        return f"sip:{user}@{format_host(self.host)}:{self.port};transport={transport}"


def format_host(address: Address) -> str:
    """Return `address` as the host of a URI."""
    return f"[{address}]" if address.version == 6 else str(address)


def check_sip_settings(listen: str, peers: Iterable[str], public_host: str | None) -> None:
    parse_listen_host(listen)
    parse_public_address(public_host, listen)
    parse_peer_networks(peers)
    if not find_spec("baresip"):
        raise OffhookError('--sip-listen needs the "sip" extra. In a clone, `make install` adds it.')


def parse_peer_networks(peers: Iterable[str]) -> list[Network]:
    try:
        return [ip_network(peer, strict=False) for peer in peers]
    except ValueError as error:
        raise OffhookError(f"--sip-peers takes IP addresses and networks: {error}.") from error


def parse_public_address(public_host: str | None, listen: str) -> PublicAddress | None:
    """Return `public_host` with the port of `listen`, or None if `public_host` is unset."""
    if not public_host:
        return None
    version = parse_listen_host(listen).version
    with suppress(ValueError):
        if (host := ip_address(public_host)).version == version and not (host.is_unspecified or host.is_multicast):
            return PublicAddress(host, int(listen.rpartition(":")[2]))
    raise OffhookError(f"--sip-public-address takes a host's IPv{version} address with no port, not {public_host!r}.")


def parse_listen_host(listen: str) -> Address:
    host, _, port = listen.rpartition(":")
    with suppress(ValueError):
        address = ip_address(host.strip("[]"))
        if port.isdecimal() and 0 < int(port) < 65536 and host.startswith("[") == (address.version == 6):
            return address
    raise OffhookError(f"--sip-listen takes an IP address and a port, like 127.0.0.1:5060, and not {listen!r}.")
