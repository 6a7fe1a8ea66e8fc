from offhook.gateway.calls.session_config import DialRequest
from offhook.gateway.carriers.twilio.dialect import TwilioDialect
from offhook.gateway.carriers.twilio.rest import TwilioRestClient, open_twilio_client
from tests.support.gateway import ACCOUNT_SID, AUTH_TOKEN


async def test_machine_detection_waits_for_a_long_greeting(twilio):
    async with open_twilio_client(ACCOUNT_SID, AUTH_TOKEN, twilio.url) as client:
        request = DialRequest(to="+12025550142", from_="+12025550100", voicemail="Please call us.")
        await TwilioRestClient(client, TwilioDialect("https://gw.example.com", None)).create_call(request, "request")
    assert twilio.created[0]["MachineDetectionTimeout"] == "59"


async def test_compatible_carrier_id_without_twilio_prefix_is_owned(twilio):
    async with open_twilio_client(ACCOUNT_SID, AUTH_TOKEN, twilio.url) as client:
        rest_client = TwilioRestClient(client, TwilioDialect("https://gw.example.com", None))
    assert rest_client.owns_call("b3877c40-da60-4998-90ad-b792e98472af")
    assert not any(rest_client.owns_call(f"{prefix}1") for prefix in ("SI", "TX", "PL", "AS"))
