"""An account at a SIP trunk or PBX. This module does not import the SIP stack."""

import re
from dataclasses import dataclass, field

from offhook.errors import OffhookError
from offhook.gateway.outbound.sip_uri import SipUri

PASSWORD_VARIABLE = "OFFHOOK_SIP_PASSWORD"
TLS_PARAMETER = "transport=tls"
_TRANSPORTS = ("transport=udp", "transport=tcp", TLS_PARAMETER)


@dataclass(frozen=True)
class SipAccount:
    uri: SipUri
    auth_user: str
    password: str = field(repr=False)
    registers: bool

    @property
    def is_encrypted(self) -> bool:
        """Whether signaling uses TLS and audio must use SRTP."""
        return TLS_PARAMETER in self.uri.parameters

    def matches_host(self, uri: SipUri) -> bool:
        """Return whether `uri` is at the account's server, which is the only one that may challenge a call."""
        return _get_endpoint(uri) == _get_endpoint(self.uri)

    def build_number_uri(self, number: str) -> str:
        return ";".join([f"sip:{number}@{self.uri.host_and_port}", *self.uri.parameters, "user=phone"])


def parse_account(uri_text: str | None, auth_user: str | None, password: str, *, registers: bool) -> SipAccount | None:
    """Return None if `uri_text`, the value of `--sip-account`, is unset."""
    if not uri_text:
        return None
    uri = SipUri.parse("--sip-account", uri_text)
    is_plain = uri.address.startswith("sip:") and len(uri.parameters) <= 1 and uri.parameters.issubset(_TRANSPORTS)
    if not (uri.user and is_plain and not uri.query):
        raise OffhookError("--sip-account must be sip:USER@HOST, with an optional port and ;transport=tcp or tls.")
    # baresip's account syntax has no escapes.
    if not (password and password.isprintable()) or re.search(r'["\\]', password):
        raise OffhookError(f"--sip-account needs {PASSWORD_VARIABLE}: one line with no double quote or backslash.")
    if not re.fullmatch(r"[\w.+@%~-]+", auth_user := auth_user or uri.user):
        raise OffhookError("--sip-auth-user may have only letters, digits and these characters: _.+@%~-")
    return SipAccount(uri, auth_user, password, registers)


def _get_endpoint(uri: SipUri) -> tuple[str, int, bool]:
    uses_tls = TLS_PARAMETER in uri.parameters
    return uri.host.lower(), int(uri.port or (5061 if uses_tls else 5060)), uses_tls
