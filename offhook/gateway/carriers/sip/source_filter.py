"""Makes the kernel drop a UDP socket's packets from unlisted sources. baresip accepts RTP from any address."""

import ctypes
import socket
import struct
import sys
from collections.abc import Iterable

from offhook.gateway.carriers.sip.addresses import Network

# From linux/filter.h.
_SO_ATTACH_FILTER = 26
_IP_HEADER_OFFSET = -0x100000 & 0xFFFFFFFF
_LOAD_WORD = 0x20
_AND = 0x54
_JUMP_IF_EQUAL = 0x15
_RETURN = 0x06

_SOURCE_OFFSET_BY_VERSION = {4: 12, 6: 8}
_ACCEPT_PACKET = 0xFFFFFFFF
_DROP_PACKET = 0


def restrict_sources(fd: int, networks: Iterable[Network]) -> None:
    """Replace the filter of the socket `fd` with one that accepts only `networks`. Only Linux has such filters."""
    if sys.platform != "linux":
        return
    instructions = [instruction for network in networks for instruction in _compile_network(network)]
    instructions.append(_encode_instruction(_RETURN, _DROP_PACKET))
    program = ctypes.create_string_buffer(b"".join(instructions))
    with socket.socket(fileno=socket.dup(fd)) as duplicate:
        header = struct.pack("HP", len(instructions), ctypes.addressof(program))
        duplicate.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, header)


def _compile_network(network: Network) -> list[bytes]:
    """Return classic BPF that accepts a packet from `network`, and otherwise continues after its last instruction."""
    comparisons = [(0, 0xF << 28, network.version << 28)]
    words = zip(
        struct.iter_unpack("!I", network.netmask.packed), struct.iter_unpack("!I", network[0].packed), strict=True
    )
    for index, ((mask,), (value,)) in enumerate(words):
        comparisons.append((_SOURCE_OFFSET_BY_VERSION[network.version] + 4 * index, mask, value))
    instructions = [_encode_instruction(_RETURN, _ACCEPT_PACKET)]
    for offset, mask, value in reversed(comparisons):
        instructions[:0] = [
            _encode_instruction(_LOAD_WORD, _IP_HEADER_OFFSET + offset),
            _encode_instruction(_AND, mask),
            _encode_instruction(_JUMP_IF_EQUAL, value, skip_if_false=len(instructions)),
        ]
    return instructions


def _encode_instruction(opcode: int, operand: int, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", opcode, 0, skip_if_false, operand)
