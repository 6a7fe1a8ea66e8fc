"""The peer in benchmarks/turns, on OpenAI-compatible services. Usage: turns_bot.py API_URL PORT"""

import sys

from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from telephony import ToneService, serve_calls

REPLY_S = 0.6


def create_processors(call_id, user_aggregator):
    """The chat model is named after the call, so that the mock can count each call's turns."""
    connection = {"api_key": "mock", "base_url": sys.argv[1]}
    llm = OpenAILLMService(settings=OpenAILLMService.Settings(model=call_id), **connection)
    return [OpenAISTTService(**connection), user_aggregator, llm, ToneService(REPLY_S)]


if __name__ == "__main__":
    serve_calls(create_processors, int(sys.argv[2]))
