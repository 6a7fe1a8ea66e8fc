"""Synthesis without a call: OpenAI's speech endpoint, and a WebSocket for streaming text."""

from functools import partial

from offhook.gateway.api.routing import ApiRoute, Content
from offhook.gateway.api.speech.post import CONTENT_TYPES, SpeechRequest, post_speech
from offhook.gateway.api.speech.utterance import UtteranceManager
from offhook.gateway.api.speech.websocket import serve_socket
from offhook.gateway.engine_handle import EngineHandle


def create_speech_routes(engine: EngineHandle, utterances: UtteranceManager) -> list[ApiRoute]:
    return [
        ApiRoute(
            "POST",
            "/audio/speech",
            partial(post_speech, engine, utterances),
            "Synthesize speech",
            request=SpeechRequest,
            response=[Content(media_type) for media_type in (*CONTENT_TYPES.values(), "text/event-stream")],
        ),
        ApiRoute(
            "GET", "/audio/speech/ws", partial(serve_socket, engine, utterances), "Open a speech WebSocket", status=101
        ),
    ]
