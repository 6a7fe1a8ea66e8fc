"""The prompt that the callee of a warm transfer hears, on any carrier."""

import asyncio
from contextlib import closing
from typing import Final, NamedTuple

import structlog

from offhook.codecs.mulaw import SAMPLE_RATE, PhoneEncoder
from offhook.codecs.tempo import SpeedConverter
from offhook.errors import OffhookError
from offhook.gateway.calls.end_reasons import TRANSFER_TIMEOUT_S, estimate_screening_s
from offhook.gateway.calls.state import CallState
from offhook.gateway.engine_handle import EngineHandle
from offhook.synthesis import StreamOptions
from offhook.text.lexicon import Lexicon
from offhook.text.normalizer import normalize_text

log = structlog.get_logger()

ACCEPT_KEY = "1"
KEY_TIMEOUT_S = 8
DECLINED: Final = "declined"
"""The status of a transfer that was answered but not accepted."""


class ScreeningPrompt(NamedTuple):
    locale: str
    text: str


# A language model wrote the translations.
_INSTRUCTIONS = {
    "English": ScreeningPrompt("en-US", "Press 1 to take this call, or hang up to decline."),
    "Chinese": ScreeningPrompt("zh-CN", "接听请按1，拒绝请挂机。"),
    "French": ScreeningPrompt("fr-FR", "Appuyez sur 1 pour prendre cet appel, ou raccrochez pour le refuser."),
    "German": ScreeningPrompt("de-DE", "Drücken Sie die Eins, um den Anruf anzunehmen, oder legen Sie auf."),
    "Italian": ScreeningPrompt("it-IT", "Prema 1 per accettare la chiamata, oppure riagganci per rifiutarla."),
    "Japanese": ScreeningPrompt("ja-JP", "お受けになる場合は1を押してください。お断りになる場合はお切りください。"),
    "Korean": ScreeningPrompt("ko-KR", "전화를 받으시려면 1번을 누르시고, 거절하시려면 끊어 주세요."),
    "Portuguese": ScreeningPrompt("pt-BR", "Pressione 1 para aceitar a chamada, ou desligue para recusar."),
    "Russian": ScreeningPrompt("ru-RU", "Нажмите 1, чтобы принять звонок, или положите трубку, чтобы отказаться."),
    "Spanish": ScreeningPrompt("es-ES", "Pulse 1 para aceptar la llamada, o cuelgue para rechazarla."),
}


def build_prompt(state: CallState) -> ScreeningPrompt:
    """Return the transfer's summary followed by how to accept, in the call's language."""
    instruction = _INSTRUCTIONS.get(state.record.language or "", _INSTRUCTIONS["English"])
    summary = state.config.transfer_summary
    separator = ". " if summary[-1:].isalnum() else " "
    return ScreeningPrompt(instruction.locale, summary + separator + instruction.text)


class PromptSynthesizer:
    def __init__(self, engine: EngineHandle, lexicon: Lexicon) -> None:
        self._engine = engine
        self._lexicon = lexicon

    async def synthesize_prompt(self, state: CallState) -> bytes:
        """Return the prompt as mu-law in the call's voice, or no bytes if the engine fails or is too slow."""
        try:
            async with asyncio.timeout(TRANSFER_TIMEOUT_S):
                return await self._synthesize_text(build_prompt(state).text, state)
        except (OffhookError, TimeoutError) as error:
            log.warning("transfer summary not synthesized", cause=str(error) or "The engine timed out.")
            return b""

    async def _synthesize_text(self, text: str, state: CallState) -> bytes:
        synthesizer = self._engine.require_loaded().synthesizer
        voice = synthesizer.resolve_voice(state.record.voice_state)
        converter = SpeedConverter(synthesizer.sample_rate, SAMPLE_RATE)
        encoder = PhoneEncoder(SAMPLE_RATE)
        max_bytes = SAMPLE_RATE * estimate_screening_s(state.config.transfer_summary)
        mulaw = bytearray()
        with closing(synthesizer.open_stream(voice, StreamOptions(paced=False))) as stream:
            stream.write(normalize_text(text, voice.language, self._lexicon), last=True)
            async for chunk in stream:
                converter.speed = chunk.speed
                mulaw += encoder.push(converter.push(chunk.pcm))
                if len(mulaw) > max_bytes:  # Markup in the summary can request long pauses.
                    break
        return bytes(mulaw + encoder.push(converter.flush()) + encoder.flush())
