"""Registration and digest authentication, against Kamailio on loopback."""

import asyncio
import os
import shutil

import pytest

from offhook.errors import OffhookError
from offhook.gateway.carriers.sip.account import parse_account
from tests.support.gateway import wait_until
from tests.support.sip_phone import Phone, SrtpPhone, find_free_port, run_process

PASSWORD = "two words; one password"
NUMBER = "+12025550100"
# It forwards calls for NUMBER to the registered contact, and answers any other authenticated call with 486.
KAMAILIO_CONFIG = """
children=1
tcp_children=1
auto_aliases=no
dns=no
rev_dns=no
listen=udp:{address}
listen=tcp:{address}
{modules}
modparam("nathelper|registrar", "received_avp", "$avp(received)")
request_route {{
    if (method == "REGISTER") {{
        if (!pv_www_authenticate("test", "{password}", "0") || $au != "login") {{ www_challenge("test", "1"); exit; }}
        if (proto == TLS) {{ fix_nated_register(); }}
        save("location");
    }} else if ($rU == "{number}") {{
        $rU = "line";
        if (lookup("location")) {{ forward(); }} else {{ sl_send_reply("404", "Not Found"); }}
    }} else if (method == "INVITE") {{
        if (!pv_proxy_authenticate("test", "{password}", "0") || $fU != "{number}") {{
            proxy_challenge("test", "1");
            exit;
        }}
        sl_send_reply("486", "Authenticated");
    }}
}}
"""
TLS_CONFIG = """
enable_tls=1
listen=tls:127.0.0.1:{port}
loadmodule "tls.so"
modparam("tls", "certificate", "{certificate}")
modparam("tls", "private_key", "{key}")
modparam("tls", "tls_method", "TLSv1.2+")
"""


class Kamailio:
    def __init__(self, stack, directory):
        self.address = f"127.0.0.1:{find_free_port()}"
        self._stack = stack
        self._tls_config = ""
        self._directory = directory

    async def enable_tls(self, host="localhost"):
        """Return the path of the self-signed certificate, which is for `host`."""
        certificate = self._directory / "certificate.pem"
        key = self._directory / "key.pem"
        options = ["-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={host}"]
        async with run_process("openssl", "req", *options, "-out", certificate, "-keyout", key) as finished:
            await finished
        self.tls_port = find_free_port()
        self._tls_config = TLS_CONFIG.format(port=self.tls_port, certificate=certificate, key=key)
        return certificate

    async def start(self):
        names = ("kex", "tm", "sl", "pv", "usrloc", "registrar", "auth", "nathelper")
        modules = self._tls_config + "\n".join(f'loadmodule "{name}.so"' for name in names)
        config = self._directory / "kamailio.cfg"
        config.write_text(
            KAMAILIO_CONFIG.format(address=self.address, modules=modules, password=PASSWORD, number=NUMBER)
        )
        program = shutil.which("kamailio", path=f"{os.environ['PATH']}:/usr/sbin")
        process = await asyncio.create_subprocess_exec(
            program, "-DD", "-E", "-f", config, "-Y", self._directory, start_new_session=True
        )
        self._stack.push_async_callback(process.wait)
        self._stack.callback(process.terminate)
        async with asyncio.timeout(20):
            while not await self._is_listening():
                await asyncio.sleep(0.02)

    async def call_number(self, phone_class=Phone):
        phone = await self._stack.enter_async_context(phone_class())
        return phone, await phone.start_call(self.address, user=NUMBER)

    async def _is_listening(self):
        try:
            _, writer = await asyncio.open_connection(*self.address.split(":"))
        except ConnectionRefusedError:
            return False
        writer.close()
        return True


@pytest.fixture
def kamailio(stack, tmp_path):
    return Kamailio(stack, tmp_path)


@pytest.fixture
def start_node(start_gateway, kamailio):
    def start_node(password=PASSWORD, parameters="", host=None, **settings):
        return start_gateway(
            {"OFFHOOK_SIP_PASSWORD": password},
            sip_listen=f"127.0.0.1:{find_free_port()}",
            sip_account=f"sip:line@{host or kamailio.address}{parameters}",
            sip_auth_user="login",
            **settings,
        )

    return start_node


async def place_call(gateway, to):
    """Return the record of a call from NUMBER, once it has ended."""
    status, record = await gateway.request_api("POST", "/calls", {"to": to, "from": NUMBER})
    assert status == 201, record
    async with asyncio.timeout(20):
        while not (record := await gateway.get_record(record["id"])).get("end_reason"):
            await asyncio.sleep(0.02)
    return record


@pytest.mark.parametrize("parameters", ["", ";transport=tcp"])
async def test_registered_account_receives_and_places_calls(kamailio, start_node, parameters):
    await kamailio.start()
    gateway = await start_node(parameters=parameters)
    phone, status = await kamailio.call_number()
    assert status == 200
    await wait_until(lambda: phone.sound)
    [call_id] = gateway.node.session_manager.sessions
    assert (await gateway.get_record(call_id))["to"] == f"sip:{NUMBER}@{kamailio.address}"
    await phone.hang_up()
    assert (await place_call(gateway, "+12025550142"))["error"] == "SIP: 486 Authenticated"


async def test_tls_account_requires_srtp(kamailio, start_node, monkeypatch):
    monkeypatch.setenv("SIP_CA_FILE", str(await kamailio.enable_tls()))
    await kamailio.start()
    gateway = await start_node(parameters=";transport=tls", host=f"localhost:{kamailio.tls_port}", greeting="Hi.")
    assert (await kamailio.call_number())[1] == 488
    phone, status = await kamailio.call_number(SrtpPhone)
    assert status == 200
    await wait_until(lambda: phone.sound and phone.heard.endswith(b"\xff" * 160))  # Ciphertext is never silent.
    await phone.hang_up()
    assert (await place_call(gateway, "+12025550142"))["error"] == "SIP: 486 Authenticated"


@pytest.mark.parametrize("fault", ["issuer", "host"])
async def test_invalid_certificate_is_rejected(kamailio, start_node, monkeypatch, fault):
    certificate = await kamailio.enable_tls("other.test" if fault == "host" else "localhost")
    if fault == "host":
        monkeypatch.setenv("SIP_CA_FILE", str(certificate))
    await kamailio.start()
    await start_node(parameters=";transport=tls", host=f"localhost:{kamailio.tls_port}")
    assert (await kamailio.call_number(SrtpPhone))[1] == 404


async def test_wrong_password_fails_startup(kamailio, start_node):
    await kamailio.start()
    with pytest.raises(OffhookError, match=r"401.*OFFHOOK_SIP_PASSWORD"):
        await start_node("wrong")


async def test_registration_is_retried_until_the_registrar_starts(kamailio, start_node, monkeypatch):
    monkeypatch.setattr("offhook.gateway.carriers.sip.registration.RESPONSE_TIMEOUT_S", 0.2)
    monkeypatch.setattr("offhook.gateway.carriers.sip.registration.RETRY_DELAY_S", 0.1)
    await start_node(parameters=";transport=tcp")
    await kamailio.start()
    async with asyncio.timeout(20):
        while (result := await kamailio.call_number())[1] != 200:
            await asyncio.sleep(0.05)
    await result[0].hang_up()


async def test_credentials_go_only_to_the_account_server(kamailio, start_node, stack):
    await kamailio.start()
    gateway = await start_node(sip_register=False, dial_allow=("127.0.0.1",))
    assert (await kamailio.call_number())[1] == 404
    assert (await place_call(gateway, f"sip:desk@{kamailio.address}"))["status"] == "busy"

    other = await stack.enter_async_context(Phone())
    placing = asyncio.create_task(place_call(gateway, other.uri))
    await other.answer_invite("401 Unauthorized", 'WWW-Authenticate: Digest realm="test", nonce="1"')
    retry = await other.answer_invite("403 Forbidden")
    assert "login" not in retry["Authorization"]
    assert (await placing)["status"] == "failed"


@pytest.mark.parametrize(
    ("uri", "auth_user", "password", "cause"),
    [
        ("sip:pbx.example.com", None, "x", "sip:USER@HOST"),
        ("sip:line@pbx.example.com;transport=ws", None, "x", "sip:USER@HOST"),
        ("sip:line@pbx.example.com", None, "", "OFFHOOK_SIP_PASSWORD"),
        ("sip:line@pbx.example.com", None, 'x";outbound="y', "double quote"),
        ("sip:line@pbx.example.com", "a;b", "x", "--sip-auth-user"),
    ],
)
def test_invalid_account_is_rejected(uri, auth_user, password, cause):
    with pytest.raises(OffhookError, match=cause):
        parse_account(uri, auth_user, password, registers=True)
