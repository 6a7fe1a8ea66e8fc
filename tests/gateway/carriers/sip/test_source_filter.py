import socket
from ipaddress import ip_network

import pytest

from offhook.gateway.carriers.sip.source_filter import restrict_sources


@pytest.mark.parametrize(
    ("source", "networks", "is_accepted"),
    [
        ("127.0.0.2", ["::/0", "127.0.0.1", "127.0.0.2/31"], True),
        ("127.0.0.2", ["::/0", "127.0.0.0/31"], False),
        ("::1", ["0.0.0.0/0", "::2", "::/127"], True),
        ("::1", ["0.0.0.0/0", "::2", "1::1"], False),
    ],
)
def test_only_listed_sources_are_received(source, networks, is_accepted):
    family = socket.AF_INET6 if ":" in source else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as udp_socket:
        try:
            udp_socket.bind((source, 0))
        except OSError:
            pytest.skip(f"This machine does not have the address {source}.")
        restrict_sources(udp_socket.fileno(), map(ip_network, networks))
        udp_socket.sendto(b"packet", udp_socket.getsockname())
        udp_socket.settimeout(5 if is_accepted else 0.05)
        if is_accepted:
            assert udp_socket.recv(10) == b"packet"
        else:
            with pytest.raises(TimeoutError):
                udp_socket.recv(10)
