"""Places direct SIP calls from a worker that does not run the SIP stack."""

import asyncio
from pathlib import Path

from offhook.errors import OverloadedError
from offhook.gateway.calls.session_config import CALL_ID_PREFIXES, DialRequest
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.carriers.base import DIAL_TIMEOUT_S, CarrierAdapter, DialUnconfirmedError
from offhook.workers.rpc import ProcessUnreachableError, call_remote


class SipProxyAdapter(CarrierAdapter):
    is_node_local = True
    name = "sip"

    def __init__(self, socket_path: Path, *, has_account: bool) -> None:
        self._socket_path = socket_path
        self._prefixes = ("sip:", "+") if has_account else ("sip:",)

    def can_dial(self, to: str) -> bool:
        return to.startswith(self._prefixes)

    async def dial(self, request: DialRequest, request_id: str) -> str:
        try:
            async with asyncio.timeout(DIAL_TIMEOUT_S):
                call_id: str = await call_remote(self._socket_path, "dial_sip", request, request_id)
        except ProcessUnreachableError as error:  # A leg ends with its worker, so a retry cannot duplicate it.
            raise OverloadedError("The worker that runs direct SIP is restarting.") from error
        except TimeoutError:
            raise DialUnconfirmedError(f"The SIP worker did not respond within {DIAL_TIMEOUT_S} s.") from None
        return call_id

    async def hang_up(self, record: CallRecord) -> bool:
        """Send nothing: the worker that has the leg polls the record."""
        return record.id.startswith(CALL_ID_PREFIXES[self.name])
