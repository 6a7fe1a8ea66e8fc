"""Calls C functions in the baresip binding's library, for features that the binding does not expose.

The binding accepts every INVITE, and hides its source address and most of its headers. This module depends on the
binding's internals, which is why the `sip` extra pins one version.
"""

import asyncio
import ctypes
import errno
import os
import re
import socket
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_void_p
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import Any

import structlog
from baresip import BaresipError, Event, _native
from baresip.audio import CallAudio
from baresip.call import Call, CallState
from baresip.runtime import Runtime

from offhook.gateway.carriers.sip.addresses import Address, Network, PublicAddress, format_host
from offhook.gateway.carriers.sip.invite import InviteInfo, is_options_probe, parse_invite
from offhook.gateway.carriers.sip.source_filter import restrict_sources

log = structlog.get_logger()

# baresip ends calls serially, in up to 40 ms each, and a command may be queued behind all of them.
COMMAND_TIMEOUT_S = 15
SDP_INACTIVE = 0
SDP_SENDRECV = 3
SIP_TRANSPORTS = ("udp", "tcp", "tls")  # In the order of `enum sip_transp`.
ADDRESS_BYTES = 256  # Enough for a `struct sa`, or for its text form.

_library = ctypes.CDLL(_native.__file__)
_TraceHandler = CFUNCTYPE(None, c_bool, c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p)
_EventHandler = CFUNCTYPE(None, c_int, c_void_p, c_void_p)
_MessageHandler = CFUNCTYPE(c_bool, c_void_p, c_void_p)


class _ListElement(ctypes.Structure):
    """libre's `struct le`, which is the first member of a listener."""

    _fields_ = (("previous", c_void_p), ("next", c_void_p), ("list", c_void_p), ("data", c_void_p))


def _bind_function(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    return CFUNCTYPE(result, *arguments)((name, _library))


audio_strm = _bind_function("audio_strm", c_void_p, c_void_p)
baresip_network = _bind_function("baresip_network", c_void_p)
bevent_get_call = _bind_function("bevent_get_call", c_void_p, c_void_p)
bevent_get_msg = _bind_function("bevent_get_msg", c_void_p, c_void_p)
bevent_register = _bind_function("bevent_register", c_int, _EventHandler, c_void_p)
bevent_stop = _bind_function("bevent_stop", None, c_void_p)
bevent_unregister = _bind_function("bevent_unregister", None, _EventHandler)
bp_call_handle_find = _bind_function("bp_call_handle_find", c_uint32, c_void_p)
call_audio = _bind_function("call_audio", c_void_p, c_void_p)
call_get_ua = _bind_function("call_get_ua", c_void_p, c_void_p)
call_id = _bind_function("call_id", c_char_p, c_void_p)
call_peeruri = _bind_function("call_peeruri", c_char_p, c_void_p)
call_set_media_estdir = _bind_function("call_set_media_estdir", None, c_void_p, c_int, c_int)
list_prepend = _bind_function("list_prepend", None, c_void_p, c_void_p, c_void_p)
list_unlink = _bind_function("list_unlink", None, c_void_p)
mem_deref = _bind_function("mem_deref", c_void_p, c_void_p)
net_add_address = _bind_function("net_add_address", c_int, c_void_p, c_void_p)
net_is_laddr = _bind_function("net_is_laddr", c_bool, c_void_p, c_void_p)
rtcp_sock = _bind_function("rtcp_sock", c_void_p, c_void_p)
rtp_sock = _bind_function("rtp_sock", c_void_p, c_void_p)
sa_ntop = _bind_function("sa_ntop", c_int, c_void_p, c_char_p, c_int)
sa_port = _bind_function("sa_port", c_uint16, c_void_p)
sa_set_str = _bind_function("sa_set_str", c_int, c_void_p, c_char_p, c_uint16)
sdp_media_laddr = _bind_function("sdp_media_laddr", c_void_p, c_void_p)
sdp_media_raddr = _bind_function("sdp_media_raddr", c_void_p, c_void_p)
sdp_media_set_laddr = _bind_function("sdp_media_set_laddr", None, c_void_p, c_void_p)
sip_listen = _bind_function("sip_listen", c_int, c_void_p, c_void_p, c_bool, _MessageHandler, c_void_p)
sip_reply = _bind_function("sip_reply", c_int, c_void_p, c_void_p, c_uint16, c_char_p)
sip_set_trace_handler = _bind_function("sip_set_trace_handler", None, c_void_p, _TraceHandler)
sip_treply = _bind_function("sip_treply", c_int, c_void_p, c_void_p, c_void_p, c_uint16, c_char_p)
stream_rtp_sock = _bind_function("stream_rtp_sock", c_void_p, c_void_p)
stream_sdpmedia = _bind_function("stream_sdpmedia", c_void_p, c_void_p)
ua_local_cuser = _bind_function("ua_local_cuser", c_char_p, c_void_p)
ua_pub_contact_set = _bind_function("ua_pub_contact_set", None, c_void_p, c_char_p)
uag_find_msg = _bind_function("uag_find_msg", c_void_p, c_void_p)
uag_reset_transp = _bind_function("uag_reset_transp", c_int, c_bool, c_bool)
uag_sip = _bind_function("uag_sip", c_void_p)
udp_sock_fd = _bind_function("udp_sock_fd", c_int, c_void_p, c_int)


def get_buffer_epoch(audio: CallAudio) -> int | None:
    """Return the epoch as of the last `info()`. It changes when baresip replaces the buffers, which `info()` hides."""
    return audio._bound_epoch


def _read_address(pointer: int) -> Address | None:
    """Return the IP address in a `struct sa`, or None if it is unset."""
    text = ctypes.create_string_buffer(ADDRESS_BYTES)
    return None if sa_ntop(pointer, text, ADDRESS_BYTES) else ip_address(text.value.decode())


def _create_address(host: Address, port: int) -> ctypes.Array[ctypes.c_char]:
    """Return a `struct sa`."""
    address = ctypes.create_string_buffer(ADDRESS_BYTES)
    sa_set_str(address, str(host).encode(), port)
    return address


@lru_cache(maxsize=1024)
def _log_unlisted_source(source: Address | None) -> None:
    """Log each source once, because scanners retry indefinitely."""
    log.warning("SIP call refused", source=str(source), cause="The source is not in --sip-peers.")


class ScreeningRuntime(Runtime):
    """Accepts INVITEs only from `peers`, and a call's audio only from them or from the address in its SDP.

    While `is_ready`, which is called on the SIP thread, returns False, OPTIONS gets 503. With `public_address`, each
    call advertises it in its SDP and its Contact header.
    """

    def __init__(
        self,
        peers: Sequence[Network],
        is_ready: Callable[[], bool],
        on_call: Callable[[Call, InviteInfo], None],
        public_address: PublicAddress | None,
    ) -> None:
        super().__init__(command_timeout=COMMAND_TIMEOUT_S)
        self.registered_user: str | None = None
        self._peers = peers
        self._public_address = public_address
        self._is_ready = is_ready
        self._on_call = on_call
        self._event_loop = asyncio.get_running_loop()
        self._pending_operations: deque[Callable[[], object]] = deque()
        self._source: Address | None = None
        self._packet = b""
        self._transport_index = 0
        self._trace_handler = _TraceHandler(self._on_packet)
        self._event_handler = _EventHandler(self._on_event)
        self._options_handler = _MessageHandler(self._filter_options)
        self._options_listener = c_void_p()

    @contextmanager
    def filter_invites(self) -> Iterator[None]:
        """Enter before `start`: handlers run in order of registration, and the binding's accepts every INVITE."""
        handler = _EventHandler(self._filter_invite)
        if error := bevent_register(handler, None):
            raise BaresipError(os.strerror(error))
        try:
            yield
        finally:
            bevent_unregister(handler)

    async def register_handlers(self) -> None:
        await self._run_on_sip_thread(lambda: sip_set_trace_handler(uag_sip(), self._trace_handler))
        await self._run_on_sip_thread(lambda: bevent_register(self._event_handler, None))
        await self._run_on_sip_thread(self._add_options_listener)

    async def unregister_handlers(self) -> None:
        await self._run_on_sip_thread(lambda: bevent_unregister(self._event_handler))
        await self._run_on_sip_thread(lambda: mem_deref(self._options_listener))

    async def listen_on(self, host: Address) -> None:
        """baresip omits loopback from the unspecified address, and reports no error for an address that it lacks."""
        loopback = ip_address("::1" if host.version == 6 else "127.0.0.1")
        address = _create_address(loopback if host.is_unspecified else host, 0)
        if host.is_unspecified:
            await self._run_on_sip_thread(lambda: net_add_address(baresip_network(), address))
            await self._run_on_sip_thread(lambda: uag_reset_transp(False, False))
        await self._run_on_sip_thread(lambda: 0 if net_is_laddr(baresip_network(), address) else errno.EADDRNOTAVAIL)

    async def _run_on_sip_thread(self, operation: Callable[[], int | None]) -> None:
        """Run `operation`, which returns an errno on failure, on the only thread that may call baresip."""
        errors: list[int | None] = []
        self._pending_operations.append(lambda: errors.append(operation()))
        await self.cmd(_native.lib.BP_CMD_PING)
        if errors[0]:
            raise BaresipError(os.strerror(errors[0]))

    # The methods below run on the SIP thread.

    def _on_native_event(self, ev: int, handle: int, payload: bytes | None) -> None:
        while ev == _native.lib.BP_EV_PONG and self._pending_operations:
            self._pending_operations.popleft()()
        super()._on_native_event(ev, handle, payload)

    def _on_packet(
        self, is_outgoing: bool, transport_index: int, source: int, _to: int, data: int, size: int, _: int
    ) -> None:
        """Record each message just before baresip handles it, so the events that follow refer to this message."""
        if not is_outgoing:
            self._source = None  # If anything below fails, the source counts as not allowed.
            self._source = _read_address(source)
            self._packet = ctypes.string_at(data, size)
            self._transport_index = transport_index

    def _filter_invite(self, kind: int, event: int, _: int) -> None:
        if kind != Event.SIPSESS_CONN:
            return
        if (source := self._source) and any(source in network for network in self._peers):
            self._set_public_contact(uag_find_msg(bevent_get_msg(event)), SIP_TRANSPORTS[self._transport_index])
        else:
            bevent_stop(event)
            sip_treply(None, uag_sip(), bevent_get_msg(event), 403, b"Forbidden")
            _log_unlisted_source(source)

    def _add_options_listener(self) -> int:
        """Listeners run in order and baresip's answers every OPTIONS, so this one is moved to the front."""
        listener = self._options_listener
        error: int = sip_listen(ctypes.byref(listener), uag_sip(), True, self._options_handler, None)
        if listener.value:
            listeners = _ListElement.from_address(listener.value).list
            list_unlink(listener)
            list_prepend(listeners, listener, listener)
        return error

    def _filter_options(self, message: int, _: int) -> bool:
        """Return whether `message` was answered."""
        if not is_options_probe(self._packet) or self._is_ready():
            return False
        sip_reply(uag_sip(), message, 503, b"Service Unavailable")
        return True

    def _on_event(self, kind: int, event: int, _: int) -> None:
        if kind == Event.CALL_INCOMING:
            self._accept_call(bevent_get_call(event))
        if kind in (Event.CALL_REMOTE_SDP, Event.CALL_ESTABLISHED):
            self._restrict_media_sources(bevent_get_call(event))
        if kind == Event.CALL_OUTGOING:
            call = bevent_get_call(event)
            parameter = re.search(r";transport=(\w+)", call_peeruri(call).decode(errors="replace").lower())
            self._set_public_contact(call_get_ua(call), parameter[1] if parameter else "udp")
        if kind == Event.CALL_LOCAL_SDP:
            self._set_public_media_address(bevent_get_call(event))

    def _set_public_contact(self, user_agent: int, transport: str) -> None:
        """Set the Contact of the next dialog of `user_agent`. A TLS peer must reuse the connection that is open."""
        if self._public_address and transport != "tls":
            uri = self._public_address.build_contact_uri(ua_local_cuser(user_agent).decode(), transport)
            ua_pub_contact_set(user_agent, uri.encode())

    def _set_public_media_address(self, call: int) -> None:
        """Set the audio stream's own `c=` line, because baresip resets the session's when it resends an INVITE."""
        if self._public_address and (stream := audio_strm(call_audio(call))):
            media = stream_sdpmedia(stream)
            sdp_media_set_laddr(media, _create_address(self._public_address.host, sa_port(sdp_media_laddr(media))))

    def _restrict_media_sources(self, call: int) -> None:
        if not (stream := audio_strm(call_audio(call))):
            return
        addresses = [self._source, _read_address(sdp_media_raddr(stream_sdpmedia(stream)))]
        networks = [*map(ip_network, filter(None, addresses)), *self._peers]
        sockets = stream_rtp_sock(stream)
        for udp_socket in filter(None, (rtp_sock(sockets), rtcp_sock(sockets))):
            restrict_sources(udp_sock_fd(udp_socket, socket.AF_UNSPEC), networks)

    def _accept_call(self, pointer: int) -> None:
        assert self._source
        # Otherwise baresip follows its answer with a re-INVITE, to negotiate video that was never offered.
        call_set_media_estdir(pointer, SDP_SENDRECV, SDP_INACTIVE)
        handle = bp_call_handle_find(pointer)
        sip_call_id = call_id(pointer).decode(errors="replace")
        peer = format_host(self._source)
        invite = parse_invite(self._packet, peer, call_peeruri(pointer).decode(errors="replace"), self.registered_user)

        def notify_event_loop() -> None:
            call = Call(self, handle=handle, ua_handle=0, state=CallState.INCOMING, call_id=sip_call_id)
            self._on_call(call, invite)

        self._event_loop.call_soon_threadsafe(notify_event_loop)
