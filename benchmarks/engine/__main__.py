"""Measures the whole GPU path in four parts, and then any peers on the same GPU.

    kernels  each kernel against its reference implementation, and the optimized path against the plain one
    steps    each step's time by batch size
    load     speech requests through HTTP; the rival's request is the one that Nari's benchmark sends
    calls    the recognizer's time by batch size, and simulated calls with barge-in and recognition

Each part saves JSON to --output-directory as it goes. A failed part or row does not stop the others, and makes the
exit status 1. Without a GPU, the defaults are tiny models and small loads.
"""

import asyncio
import os
import signal
import sys
import time

import uvloop

from benchmarks.engine.calls import measure_calls
from benchmarks.engine.load import measure_load
from benchmarks.engine.options import parse_options
from benchmarks.engine.peers import measure_peers
from benchmarks.engine.processes import run_module
from benchmarks.engine.results import ResultFile
from benchmarks.engine.target import Gateway

RECOGNIZER_TIMEOUT_S = 120


async def run_steps(options, summary):
    if parts := [part for part in ("kernels", "steps") if part in options.parts]:
        name = " and ".join(parts)
        print(f"\n== {name}", flush=True)
        arguments = ["--model", options.model, "--output-directory", options.output_directory, "--parts", *parts]
        async with summary.record_failure(name, options.steps_timeout):
            await run_module("benchmarks.engine.steps", *arguments)


async def run_recognizer(options, summary):
    """Return False if the recognizer failed."""
    if "calls" not in options.parts or options.skip_recognizer or options.stt == "off":
        return True
    print("\n== recognizer", flush=True)
    arguments = ["--stt", options.stt, "--output-directory", options.output_directory]
    async with summary.record_failure("recognizer", RECOGNIZER_TIMEOUT_S):
        await run_module("benchmarks.engine.recognizer", *arguments, "--caller-audio", options.caller_audio)
        return True
    return False


async def run_server_parts(options, load_stt):
    """Return the result files of the load and calls parts, which share a server if their `--stt` is the same."""
    max_calls = 2 * max(options.calls, default=1)  # A caller can redial before its previous call is released.
    flags = ["--model", options.model, "--greeting-cache-mb", "0", "--max-calls", str(max_calls), *options.serve_flags]
    log_path = options.output_directory / "server.log"
    log_path.unlink(missing_ok=True)
    gateway = Gateway(flags, log_path)
    files = []
    try:
        for part, measure, stt in (("load", measure_load, load_stt), ("calls", measure_calls, options.stt)):
            if part in options.parts:
                print(f"\n== {part} (times in ms)", flush=True)
                results = ResultFile(options.output_directory / f"{part}.json", flags=flags, stt=stt)
                files.append(results)
                async with results.record_failure(part):
                    target = await gateway.ensure_running(stt)
                    results.update(start_s=gateway.start_s)
                    await measure(target, options, results)
    finally:
        await gateway.stop()
    return files


async def main(options):
    started_at = time.monotonic()
    # The children have their own process groups, so only cancellation stops them.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    options.output_directory.mkdir(parents=True, exist_ok=True)
    summary = ResultFile(options.output_directory / "summary.json", options=vars(options))
    print(f"Model {options.model}, recognizer {options.stt}. Results go to {options.output_directory}.", flush=True)
    await run_steps(options, summary)
    can_recognize = await run_recognizer(options, summary)
    files = []
    if {"load", "calls"} & set(options.parts):
        files += await run_server_parts(options, options.stt if can_recognize and "calls" in options.parts else "off")
    if "load" in options.parts:
        files += await measure_peers(options)
    summary.failures += [failure for file in files for failure in file.failures]
    summary.update(elapsed_s=(elapsed_s := time.monotonic() - started_at))
    failed_names = "; ".join(failure["name"] for failure in summary.failures)
    print(f"\nFinished in {elapsed_s:.0f} s. Failed: {failed_names or 'nothing'}.")
    return bool(summary.failures)


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle BLAS threads in each child would spin on the cores.
    try:
        sys.exit(int(uvloop.run(main(parse_options(__doc__)))))
    except (asyncio.CancelledError, KeyboardInterrupt):
        sys.exit("Interrupted. The finished rows are saved.")
