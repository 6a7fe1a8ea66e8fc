"""The gateway as on a GPU image: without Piper, CTranslate2, or metadata for offhook and silero-vad."""

import re
import subprocess
import sys

RUN_WITHOUT_OPTIONAL_PACKAGES = """
import importlib.metadata, runpy, sys

sys.modules.update(dict.fromkeys(["ctranslate2", "piper_tts", "baresip"]))
find_distribution = importlib.metadata.Distribution.from_name

def find_unless_hidden(name):
    if name.replace("_", "-") in ("offhook", "silero-vad"):
        raise importlib.metadata.PackageNotFoundError(name)
    return find_distribution(name)

importlib.metadata.Distribution.from_name = find_unless_hidden

import offhook.cli.demo, offhook.gateway.agents.demo as agent

# The call runs in real time, so shorten it.
offhook.cli.demo.BARGE_IN_AFTER_S = 0.5
agent.INTERRUPT_REPLY = agent.GOODBYE = "Okay."
agent.MAX_REPEATED_CHARS = 4
runpy.run_module("offhook", run_name="__main__")
"""


def test_demo_barges_in_with_random_recognition(tmp_path):
    command = [sys.executable, "-c", RUN_WITHOUT_OPTIONAL_PACKAGES, "demo", "--model", "tone", "--stt", "random-tiny"]
    output = subprocess.check_output([*command, "-o", tmp_path / "call.wav"], text=True)
    assert "Barge-in: the agent stops" in output and "[interrupted]" in output and "hangs up" in output
    assert re.search(r"caller: ([a-z]{4} ){3,}", output)
