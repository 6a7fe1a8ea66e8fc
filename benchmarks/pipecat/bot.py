"""The peer in benchmarks/gateway.py. Usage: bot.py PORT

Synthesis and transcription cost nothing, as with `--model tone --stt off`. It speaks at the start and at each key.
"""

import sys

from pipecat.frames import frames
from pipecat.processors.frame_processor import FrameProcessor
from telephony import ToneService, serve_calls

REPLY_S = 8


class KeypadAgent(FrameProcessor):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        await self.push_frame(frame, direction)
        if isinstance(frame, frames.VADUserStoppedSpeakingFrame):  # A turn ends only once it has a transcript.
            await self.push_frame(frames.TranscriptionFrame("Hello.", "", "", finalized=True))
        elif isinstance(frame, frames.InputDTMFFrame):
            await self.push_frame(frames.TTSSpeakFrame("Hello."))


if __name__ == "__main__":
    serve_calls(lambda _, user: [KeypadAgent(), user, ToneService(REPLY_S)], int(sys.argv[1]))
