"""Configures the process, and runs a command on uvloop."""

import resource
import sys
from collections.abc import Coroutine
from typing import Any

import uvloop

from offhook.cli.logs import configure_logs

MAX_OPEN_FILES = 10240  # Each call and request is a socket, and a shell's usual limit is 1,024 or less.


def run_event_loop[T](main: Coroutine[Any, Any, T], log_level: str = "INFO") -> T:
    configure_logs(log_level)
    sys.setswitchinterval(0.0002)  # By default, the engine's thread could wait 5 ms for the GIL at each step.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MAX_OPEN_FILES)), hard))
    return uvloop.run(main)
