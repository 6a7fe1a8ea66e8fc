"""Translates the gateway's TwiML into Plivo XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.gateway.carriers.plivo.messages import CONTENT_TYPE
from offhook.gateway.carriers.screening import ACCEPT_KEY
from offhook.gateway.carriers.webhook.markup import build_verb
from offhook.gateway.carriers.webhook.request import REQUEST_ID_PARAMETER, Webhook
from offhook.gateway.carriers.webhook.translation import build_stream_redirect

BEEP_TIMEOUT_S = 45  # Shorter than the life of the stream's token.
_LANGUAGES = {"zh-CN": "cmn-CN"}


def translate_document(document: Element, webhook: Webhook) -> Element:
    # Plivo itself collects the key of a screening prompt, whose document may only play and speak.
    gather = document.find("Gather")
    root = Element("Response")
    root.extend(
        element for verb in (document if gather is None else gather) for element in _translate_verb(verb, webhook)
    )
    return root


def _translate_verb(verb: Element, webhook: Webhook) -> Iterator[Element]:
    match verb.tag:
        case "Connect":
            if webhook.form.get("AnsweredBy") and REQUEST_ID_PARAMETER in webhook.request.query:
                # Plivo reports a machine during its greeting, and not at the end.
                yield build_verb("Wait", length=str(BEEP_TIMEOUT_S), beep="true")
            content_type = f"{CONTENT_TYPE};rate={SAMPLE_RATE}"
            yield build_verb(
                "Stream", verb[0].get("url"), bidirectional="true", keepCallAlive="true", contentType=content_type
            )
            yield build_stream_redirect(verb)
        case "Play" if digits := verb.get("digits"):
            yield build_verb("DTMF", digits, **{"async": "false"})
        case "Say":
            language = verb.get("language", "en-US")
            yield build_verb("Speak", verb.text, language=_LANGUAGES.get(language, language))
        case "Dial":
            yield _translate_dial(verb, webhook.screening_timeout_s)
        case _:
            yield verb


def _translate_dial(verb: Element, screening_timeout_s: int) -> Element:
    [callee] = verb
    dial = Element("Dial", verb.attrib)
    dial.append(build_verb("User" if callee.tag == "Sip" else "Number", callee.text))
    if url := callee.get("url"):
        dial.attrib |= {"confirmSound": url, "confirmKey": ACCEPT_KEY, "confirmTimeout": str(screening_timeout_s)}
        dial.set("callbackUrl", url)
    return dial
