"""The command line: parses arguments, and prints results."""

import os
import sys


def main() -> None:
    # numpy's matrix products here are small, and OpenBLAS's idle threads would spin on the cores that calls need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name, value in list(os.environ.items()):
        # Deployment files often set unused variables to "". Only the greeting has a meaningful empty value.
        is_unused = not value and name != "OFFHOOK_GREETING"
        # Kubernetes sets such a variable for each Service, and its name may be a flag's.
        is_service_link = name.endswith("_PORT") and value.startswith(("tcp://", "udp://"))
        if name.startswith("OFFHOOK_") and (is_unused or is_service_link):
            del os.environ[name]
    from offhook.cli.commands import app
    from offhook.errors import OffhookError

    try:
        app(sys.argv[1:])
    except (OffhookError, OSError) as error:
        sys.exit(f"Error: {error}")
