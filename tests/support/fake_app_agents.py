"""Runs LLM agents against the fake app: alone, or in a gateway."""

import asyncio

from aiohttp import web

from offhook.call.actions import Prompt, ReplyPlayed
from offhook.call.events import AgentFailed, Say
from tests.support.gateway import wait_until


class AgentHarness:
    """Stands in for an agent's session."""

    def __init__(self, agent):
        self.agent = agent
        self.events = []
        self.task = asyncio.create_task(agent.run(self.events.append))
        self._read_count = 0

    async def receive_reply(self):
        """Return the text of the next reply that has any, or the agent's error."""
        text = ""
        while True:
            await wait_until(lambda: len(self.events) > self._read_count or self.task.done())
            if self.task.done():
                self.task.result()
            event = self.events[self._read_count]
            self._read_count += 1
            if isinstance(event, AgentFailed):
                return event.error
            if isinstance(event, Say) and (text := text + event.text) and event.last:
                return text

    async def play_reply(self):
        reply = await self.receive_reply()
        self.agent.handle_action(ReplyPlayed(reply))
        return reply

    async def ask(self, text="When?"):
        self.agent.handle_action(Prompt(text))
        return await self.play_reply()


def get_llm_settings(app):
    """Return settings for a gateway whose chat server and transcriber are `app`."""

    async def handle_transcription(_):
        return web.json_response({"text": ""})

    app.pages["/v1/audio/transcriptions"] = handle_transcription
    return {"llm_url": f"{app.url}/v1/", "stt": f"{app.url}/v1"}


def write_agents(directory, text):
    (path := directory / "agents.toml").write_text(text, "utf-8")
    return path


def format_tool(app, name, extra_keys="", agent="default"):
    return f'[[agents.{agent}.tools]]\nname = "{name}"\nurl = "{app.url}/{name}"\n{extra_keys}\n'


async def press_keys(call, keys):
    for key in keys:
        await call.send_dtmf(key)
