"""What the Pipecat bots share: a Twilio endpoint with default turn-taking, and synthesis that costs nothing."""

import sys

import numpy as np
import uvicorn
from fastapi import FastAPI, Response, WebSocket
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TTSService
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.workers.runner import WorkerRunner

SAMPLE_RATE = 24000
CHUNKS_PER_S = 5
CHUNK = (9830 * np.sin(2 * np.pi * 400 * np.arange(SAMPLE_RATE // CHUNKS_PER_S) / SAMPLE_RATE)).astype(np.int16)
TWIML = '<Response><Connect><Stream url="ws://127.0.0.1/twilio/media"/></Connect></Response>'


class ToneService(TTSService):
    def __init__(self, duration_s):
        settings = TTSSettings(model=None, voice=None, language=None)
        super().__init__(sample_rate=SAMPLE_RATE, push_start_frame=True, push_stop_frames=True, settings=settings)
        self._chunk_count = round(CHUNKS_PER_S * duration_s)

    async def run_tts(self, text, context_id):
        for _ in range(self._chunk_count):
            yield frames.TTSAudioRawFrame(CHUNK.tobytes(), SAMPLE_RATE, 1, context_id=context_id)


def serve_calls(create_processors, port):
    """`create_processors(call_id, user_aggregator)` returns the processors between a call's input and its output."""
    app = FastAPI()

    @app.get("/ready")
    @app.post("/twilio/voice")
    async def get_twiml():
        return Response(TWIML, media_type="text/xml")

    @app.websocket("/twilio/media")
    async def handle_media(socket: WebSocket):
        await _run_call(socket, create_processors)

    logger.remove()
    logger.add(sys.stderr, level="ERROR")  # Its default level would add to its CPU time.
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error")


async def _run_call(socket, create_processors):
    await socket.accept()
    _, start = await parse_telephony_websocket(socket)
    serializer_params = TwilioFrameSerializer.InputParams(auto_hang_up=False)
    serializer = TwilioFrameSerializer(start["stream_id"], params=serializer_params)
    transport_params = FastAPIWebsocketParams(audio_in_enabled=True, audio_out_enabled=True, serializer=serializer)
    transport = FastAPIWebsocketTransport(socket, transport_params)
    user_params = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
    user, assistant = LLMContextAggregatorPair(LLMContext(), user_params=user_params)
    pipeline = Pipeline([transport.input(), *create_processors(start["call_id"], user), transport.output(), assistant])
    worker = PipelineWorker(pipeline, params=PipelineParams(audio_in_sample_rate=8000, audio_out_sample_rate=8000))
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)

    @transport.event_handler("on_client_connected")
    async def speak_greeting(*_):
        await worker.queue_frames([frames.TTSSpeakFrame("Hello.")])

    @transport.event_handler("on_client_disconnected")
    async def cancel_pipeline(*_):
        await runner.cancel()

    await runner.run()
