"""An agent that needs no setup. It speaks at length so that a caller can interrupt, and repeats what it heard."""

import re
from itertools import cycle

from offhook.call.actions import Interrupt, Prompt
from offhook.call.config import CallConfig
from offhook.call.events import DtmfReceived, EndCall, Say
from offhook.gateway.agents.base import EventCallback
from offhook.gateway.agents.built_in import BuiltInAgent
from offhook.synthesis import Voice

GREETING = (
    "Thank you for calling. This is a demonstration of a voice gateway. "
    "I will keep on talking until you cut in, so please interrupt me whenever you like. "
    "You can also press one to hear me read numbers, or press the pound key to hang up."
)
INTERRUPT_REPLY = "Of course. I stopped as soon as I heard your voice."
TIPS = (
    "Try talking over me, and I will stop.",
    "If you only cough or tap the phone, I will wait a moment, and then go on from where I was.",
    "Say goodbye when you have heard enough.",
)
NUMBERS_REPLY = (
    "Your $1,234.56 refund was sent on 2026-03-21 at 9:05 a.m. Call 202-555-0142 if it is not there in 3-5 days."
)
DTMF_REPLY = "You pressed a key. Press one to hear me read numbers, or the pound key to end the call."
GOODBYE = "Thank you for calling. Goodbye."
MAX_REPEATED_CHARS = 200
_FAREWELL = re.compile(r"\b(good ?)?bye\b", re.IGNORECASE)


class DemoAgent(BuiltInAgent):
    def __init__(self, call_config: CallConfig, voice: Voice, idle_s: float, greeting: str | None) -> None:
        super().__init__(call_config, voice, idle_s)
        self._greeting = GREETING if greeting is None else greeting

    async def run(self, emit: EventCallback) -> None:
        emit(Say(self._greeting))
        tips = cycle(TIPS)
        was_interrupted = False
        while True:
            match await self._actions.get():
                case Interrupt():
                    was_interrupted = True
                case Prompt(text) if _FAREWELL.search(text):
                    _say_goodbye(emit)
                case Prompt(text):
                    acknowledgement = f"You said: {text[:MAX_REPEATED_CHARS]}\n" if text else "I heard you speak. "
                    emit(
                        Say(
                            f"{INTERRUPT_REPLY} {acknowledgement}".strip()
                            if was_interrupted
                            else acknowledgement + next(tips)
                        )
                    )
                    was_interrupted = False
                case DtmfReceived("#"):
                    _say_goodbye(emit)
                case DtmfReceived(digit):
                    emit(Say(NUMBERS_REPLY if digit == "1" else DTMF_REPLY))
                    was_interrupted = False


def _say_goodbye(emit: EventCallback) -> None:
    emit(Say(GOODBYE))
    emit(EndCall())
