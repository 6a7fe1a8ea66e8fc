"""`offhook verify`, for a machine that has only the engine's libraries."""

import argparse
import sys

from offhook.engine.verify.report import verify_model
from offhook.errors import OffhookError

parser = argparse.ArgumentParser(prog="python -m offhook.engine.verify", description=__doc__)
parser.add_argument("--model", help="a hub id, a directory, random-1.7b or piper")
parser.add_argument("--kernels", action=argparse.BooleanOptionalAction, default=True)
parser.add_argument("--graphs", action=argparse.BooleanOptionalAction, default=True)
parser.add_argument("--listen", action=argparse.BooleanOptionalAction, default=True, help="transcribe its speech")
parser.add_argument("--whisper", help="the hub id or directory of the model that transcribes")
try:
    verify_model(**vars(parser.parse_args()))
except OffhookError as error:
    sys.exit(f"Error: {error}")
