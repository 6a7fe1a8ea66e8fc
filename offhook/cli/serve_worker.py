"""The entry point of each worker process of `offhook serve`. Its configuration arrives on standard input."""

import signal
import sys

if __name__ == "__main__":
    # Ctrl-C and service managers signal every process, but the supervisor decides when the workers stop.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: None)
    from offhook.cli.loop import run_event_loop
    from offhook.engine.process.channel import read_frame
    from offhook.workers.worker import run_worker

    if config := read_frame(sys.stdin.buffer):  # type: ignore[arg-type]
        run_event_loop(run_worker(config), config.log_level)
