"""The benchmark's flags, with defaults that depend on whether the machine has a GPU."""

import argparse
import math
import shlex
import threading
from concurrent.futures import Future
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

from offhook.cuda import has_cuda
from offhook.engine.models import GPU_MODEL
from offhook.loadtest.calls.utterances import SCRIPT_DIRECTORY
from offhook.recognition.models import GPU_MODEL as GPU_STT

PARTS = ("kernels", "steps", "load", "calls")
WEIGHTS_FILE = "model.safetensors"
HUB_TIMEOUT_S = 3
GPU_DEFAULTS = {
    "rps": [10, 20, 40, 80, 120],
    "rival_rps": [10, 20],
    "peak_rps": [160, 250],
    "calls": [50, 100, 150],
    "warmup_seconds": 1,
    "request_timeout": 20,
}
CPU_DEFAULTS = {
    "model": "random-tiny",
    "stt": "random-tiny",
    "rps": [0.5],
    "rival_rps": [0.5],
    "peak_rps": [1],
    "calls": [2],
    "warmup_seconds": 0,  # A warm-up request could hold the only slot for a whole row.
    "request_timeout": 60,
}


def parse_options(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--output-directory", type=Path, default=Path("build/benchmark"))
    add("--model", help="on a GPU the 1.7B, or random-1.7b if its weights are unavailable; on a CPU, random-tiny")
    add("--stt", help="on a GPU large-v3-turbo, or random-large-v3-turbo likewise; on a CPU, random-tiny")
    add("--serve-flags", type=shlex.split, default=[], help='more flags for the server: --serve-flags="--no-graphs"')
    add("--steps-timeout", type=parse_positive, default=240, help="seconds for the kernels and steps parts together")
    add("--rps", type=parse_positive, nargs="*", help="rates of the default request")
    add("--rival-rps", type=parse_positive, nargs="*", help="rates of the rival's request")
    add("--peak-rps", type=parse_positive, nargs="*", help="rates of the rival's request that overload the server")
    add("--seconds", type=parse_positive, default=6, help="of each load row; doubled below 20 requests a second")
    add("--warmup-seconds", type=float, help="of unmeasured load before each load row")
    add("--request-timeout", type=parse_positive, help="seconds after which a request counts as an error")
    add("--calls", type=int, nargs="*", help="numbers of concurrent calls")
    add("--calls-seconds", type=parse_positive, default=24, help="of each calls row; the first quarter is its ramp")
    add("--skip-recognizer", action="store_true", help="leave the recognizer's own timing out of the calls part")
    add("--caller-audio", type=Path, default=SCRIPT_DIRECTORY, help="a directory of recordings for the callers")
    add("--faster-python", metavar="PYTHON", help="another Python, with faster-qwen3-tts and aiohttp")
    add("--peer-url", help="an OpenAI-compatible server on this GPU; its key is in PEER_API_KEY")
    add("--peer-command", default="", help="starts that server, once Offhook has released the GPU")
    add("--peer-rps", type=parse_positive, nargs="+", default=[10, 20])
    options = parser.parse_args()
    for name, default in (GPU_DEFAULTS if has_cuda() else CPU_DEFAULTS).items():
        if getattr(options, name) is None:
            setattr(options, name, default)
    options.model = options.model or choose_model(GPU_MODEL, "random-1.7b")
    options.stt = options.stt or choose_model(GPU_STT, "random-large-v3-turbo")
    return options


def parse_positive(text):
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a positive number, not {text}")
    return value


def choose_model(hub_id, random_model):
    """Return `hub_id` if its weights are cached or on a reachable hub. The hub gets one try of HUB_TIMEOUT_S."""
    if isinstance(try_to_load_from_cache(hub_id, WEIGHTS_FILE), str):
        return hub_id
    metadata = Future()

    def fetch_metadata():
        try:
            metadata.set_result(get_hf_file_metadata(hf_hub_url(hub_id, WEIGHTS_FILE), timeout=HUB_TIMEOUT_S))
        except Exception as error:  # Its HTTP library's errors are not wrapped.
            metadata.set_exception(error)

    threading.Thread(target=fetch_metadata, daemon=True).start()  # The request's timeout does not cover DNS.
    try:
        metadata.result(HUB_TIMEOUT_S)
    except Exception as error:
        print(f"{hub_id} is unavailable ({type(error).__name__}), so {random_model} replaces it.", flush=True)
        return random_model
    return hub_id
