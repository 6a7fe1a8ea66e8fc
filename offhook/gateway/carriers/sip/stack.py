"""The SIP endpoint: accepts calls from allowed peers, places calls, and drives every leg's timer."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from time import monotonic
from typing import Self

import structlog
from baresip import BaresipError, Config, StackEvent
from baresip.call import Call
from baresip.ua import UserAgent

from offhook.call.events import EndReason
from offhook.errors import InvalidFieldError, OffhookError
from offhook.gateway.carriers.sip.account import TLS_PARAMETER, SipAccount
from offhook.gateway.carriers.sip.addresses import parse_listen_host, parse_peer_networks, parse_public_address
from offhook.gateway.carriers.sip.invite import InviteInfo
from offhook.gateway.carriers.sip.leg import SipLeg
from offhook.gateway.carriers.sip.media import FRAME_S
from offhook.gateway.carriers.sip.native import ScreeningRuntime
from offhook.gateway.carriers.sip.registration import EXPIRY_S, hold_registration
from offhook.gateway.outbound.sip_uri import SipUri, is_sip_uri

log = structlog.get_logger()

MAX_LEGS = 256  # The binding has audio buffers for no more.
MAX_USER_AGENTS = 500  # Each permanently uses one of the binding's 1023 handles.
RTP_PORTS = "16384-32767"
ALLOWED_PARAMETERS = ("transport=udp", "transport=tcp", "user=phone")

# Given as text, because the binding's `Account` would answer on only one transport.
# With sipnat=rport, an account registers the address and port that the registrar sees, which differ behind NAT.
ACCOUNT = "answermode=manual;audio_codecs=pcmu,pcma;dtmfmode=auto;catchall=yes;sipnat=rport"
CONFIGURATION = f"""
dns_getaddrinfo yes
call_hold_other_calls no
sip_cuser_random no
rtp_ports {RTP_PORTS}
# The gateway never plays the caller's audio, so a jitter buffer would only delay a barge-in.
# baresip fails every call with `audio_jitter_buffer_type off` or a maximum of 0 ms.
audio_jitter_buffer_ms 0-1
"""


class SipStack:
    """An async context manager. A process can have only one at a time."""

    def __init__(
        self,
        listen: str,
        peers: Iterable[str],
        on_leg: Callable[[SipLeg], None],
        is_ready: Callable[[], bool] = lambda: True,
        account: SipAccount | None = None,
        public_host: str | None = None,
    ) -> None:
        self._listen = listen
        self._host = parse_listen_host(listen)
        self._peers = parse_peer_networks(peers)
        self._public_address = parse_public_address(public_host, listen)
        self._on_leg = on_leg
        self._is_ready = is_ready
        self._account = account
        self._legs: list[SipLeg] = []
        self._user_agents: dict[tuple[str, SipAccount | None], UserAgent] = {}
        self._exit_stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._runtime = ScreeningRuntime(self._peers, self._is_ready, self._on_call, self._public_address)
        transports = "udp,tcp,tls" if self._account and self._account.is_encrypted else "udp,tcp"
        network = f"sip_listen {self._listen}\nnet_af ipv{self._host.version}\nsip_transports {transports}"
        config = Config(
            net_interface=None if self._host.is_unspecified else str(self._host),
            max_concurrent_calls=MAX_LEGS,
            native_log_level="error",
            extra_config_text=network + CONFIGURATION,
        )
        async with AsyncExitStack() as exit_stack:
            try:
                exit_stack.enter_context(self._runtime.filter_invites())
                await self._runtime.start(config)
                exit_stack.push_async_callback(self._runtime.close)
                await self._runtime.register_handlers()
                exit_stack.push_async_callback(self._runtime.unregister_handlers)
                await self._runtime.listen_on(self._host)
            except BaresipError as error:
                cause = str(error).rpartition(": ")[2]
                raise OffhookError(f"Cannot listen for SIP on {self._listen}: {cause}") from error
            if self._account:  # First, so that incoming calls use it, and their REFER and BYE can be challenged.
                await self._open_account(self._account, exit_stack)
            await self._get_user_agent("offhook")  # Until a user agent exists, every INVITE gets 404.
            exit_stack.push_async_callback(self._hang_up_all)
            exit_stack.callback(asyncio.create_task(self._tick_legs()).cancel)
            self._exit_stack = exit_stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit_stack.aclose()

    async def dial(self, to_uri: str, from_: str) -> SipLeg:
        """Send an INVITE and return its leg. `from_` is a SIP URI, or a number or name."""
        to = SipUri.parse("to", to_uri)
        account = self._account if self._account and self._account.matches_host(to) else None
        _require_direct_uri("to", to._replace(parameters=to.parameters - {TLS_PARAMETER}) if account else to)
        if len(self._legs) >= MAX_LEGS:
            raise OffhookError(f"This node has {MAX_LEGS} SIP calls already.")
        # A peer's response can arrive before `dial` returns, and so before the leg subscribes to the call.
        missed_events: list[StackEvent] = []
        self._runtime.subscribe(missed_events.append)
        try:
            call = await (await self._get_user_agent(from_, account)).dial(to.address, to.headers)
        except BaresipError as error:
            cause = str(error).partition(": no INVITE")[0]  # The remainder is advice about the binding.
            raise OffhookError(f"Cannot call {to.host_and_port} from {self._listen}: {cause}") from error
        finally:
            self._runtime.unsubscribe(missed_events.append)
        self._legs.append(
            leg := SipLeg(call, InviteInfo(to.host_and_port, from_, to.address, to.headers), missed_events)
        )
        return leg

    async def _open_account(self, account: SipAccount, exit_stack: AsyncExitStack) -> None:
        user_agent = await self._create_user_agent(account.uri.address, account, EXPIRY_S if account.registers else 0)
        if account.registers:
            self._runtime.registered_user = account.uri.user
            await exit_stack.enter_async_context(hold_registration(user_agent))

    async def _get_user_agent(self, from_: str, account: SipAccount | None = None) -> UserAgent:
        """A number or name is at the server of `account` if that is given, and otherwise at this node."""
        domain = "offhook.invalid" if self._host.is_unspecified else self._listen
        domain = account.uri.host_and_port if account else domain
        uri = SipUri.parse("from", from_ if is_sip_uri(from_) else f"sip:{from_}@{domain}")
        _require_direct_uri("from", uri)
        address = f"sip:{uri.user or 'offhook'}@{uri.host_and_port}"
        if (address, account) not in self._user_agents:
            if len(self._user_agents) >= MAX_USER_AGENTS:
                raise OffhookError(f"A node can place SIP calls from {MAX_USER_AGENTS} different addresses.")
            self._user_agents[address, account] = await self._create_user_agent(address, account)
        return self._user_agents[address, account]

    async def _create_user_agent(self, address: str, account: SipAccount | None, expiry_s: int = 0) -> UserAgent:
        """With an `expiry_s` of 0, the user agent cannot register."""
        credentials = f';auth_user={account.auth_user};auth_pass="{account.password}"' if account else ""
        encryption = ";mediaenc=srtp-mand" if account and account.is_encrypted else ""
        line = f"<{address}>;regint={expiry_s};{ACCOUNT}{encryption}{credentials}"
        # Otherwise a peer's REFER could make this node dial any destination.
        return await UserAgent.create(self._runtime, line, transfer_policy="reject")

    def _on_call(self, call: Call, invite: InviteInfo) -> None:
        self._legs.append(leg := SipLeg(call, invite))
        self._on_leg(leg)

    async def _tick_legs(self) -> None:
        while True:
            now = monotonic()
            self._legs = [leg for leg in self._legs if not leg.is_closed]
            for leg in self._legs:
                try:
                    leg.tick(now)
                except Exception:
                    log.exception("SIP leg failed")
                    leg.abort_call(EndReason.GATEWAY_FAILED)
            await asyncio.sleep(max(0, now + FRAME_S - monotonic()))

    async def _hang_up_all(self) -> None:
        await asyncio.gather(*(leg.hang_up() for leg in self._legs))


def _require_direct_uri(field: str, uri: SipUri) -> None:
    if uri.address.startswith("sips:") or not uri.parameters.issubset(ALLOWED_PARAMETERS):
        rule = f"a sip: URI whose only parameters are among {', '.join(ALLOWED_PARAMETERS)}"
        raise InvalidFieldError(field, f"For direct SIP, '{field}' must be {rule}.")
