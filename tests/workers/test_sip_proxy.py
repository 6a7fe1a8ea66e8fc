import pytest

from offhook.errors import OverloadedError
from offhook.gateway.calls.session_config import DialRequest
from offhook.workers.rpc import serve_handlers
from offhook.workers.sip import SipProxyAdapter


async def test_dial_is_retriable_while_the_sip_worker_is_dead_or_starting(tmp_path_factory):
    """After an OverloadedError, a campaign waits. Any other refusal counts against the contact and the campaign."""
    proxy = SipProxyAdapter(socket_path := tmp_path_factory.mktemp("s") / "worker-0", has_account=False)
    request = DialRequest(to="sip:ada@127.0.0.1", from_="+12025550100")
    with pytest.raises(OverloadedError, match="restarting"):
        await proxy.dial(request, "1")
    async with serve_handlers(socket_path, {}):
        with pytest.raises(OverloadedError, match="restarting"):
            await proxy.dial(request, "2")
