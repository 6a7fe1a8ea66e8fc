"""Measures one node's CPU time per call on each carrier, relative to Twilio's. It needs the sip extra.

    python -m benchmarks.carriers --calls 40 --rounds 3

In each 10 s call, the agent starts a long greeting and the caller barges in at 5 s. The carriers take turns in each
round. The figures include call setup and the node's Redis, and exclude its idle CPU time.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from base64 import b64encode
from typing import get_args

import aiohttp
import psutil
import uvloop
from aiohttp.test_utils import unused_port

from benchmarks.servers import API_KEY, run_server
from offhook.codecs import mulaw
from offhook.loadtest.calls.utterances import SCRIPT_DIRECTORY, read_recordings
from offhook.loadtest.carrier import SimulatedCall
from offhook.loadtest.options import CarrierName
from tests.support.sip_phone import Phone, find_free_port

CARRIERS = (*get_args(CarrierName), "sip")
CALL_S = 10
BARGE_IN_AT_S = 5
RAMP_S = 1
IDLE_S = 3
GREETING = "I can move your booking to the following week at no extra charge, or I can refund it to your card. " * 2
# These only enable the carriers. Simulated callers sign with the API key.
CARRIER_VARIABLES = {
    "TELNYX_PUBLIC_KEY": b64encode(os.urandom(32)).decode(),
    "PLIVO_AUTH_TOKEN": API_KEY,
    "OFFHOOK_ASTERISK_PASSWORD": API_KEY,
}


class CarrierBenchmark:
    def __init__(self, pid, http, url, sip_address):
        self._server = psutil.Process(pid)
        self._http = http
        self._url = url
        self._sip_address = sip_address
        speech = mulaw.encode(read_recordings(SCRIPT_DIRECTORY)[0])
        self._caller_audio = mulaw.SILENCE * BARGE_IN_AT_S * mulaw.SAMPLE_RATE + speech

    async def measure_cpu(self, workload):
        """Return the node's CPU seconds and the elapsed seconds while `workload` runs."""
        start_cpu_s, started_at = self._get_cpu_s(), time.monotonic()
        await workload
        return self._get_cpu_s() - start_cpu_s, time.monotonic() - started_at

    async def run_calls(self, carrier, call_count):
        await asyncio.gather(*(self._run_call(carrier, RAMP_S * index / call_count) for index in range(call_count)))
        await asyncio.sleep(0.5)  # The node writes the records.

    async def _run_call(self, carrier, delay_s):
        await asyncio.sleep(delay_s)
        if carrier == "sip":
            async with Phone() as phone:
                await phone.start_call(self._sip_address)
                phone.pending_audio += self._caller_audio
                await asyncio.sleep(CALL_S)
                await phone.hang_up()
            played_audio = phone.heard
        else:
            async with SimulatedCall(self._http, self._url, API_KEY, carrier=carrier) as call:
                call.send_audio(self._caller_audio)
                await asyncio.sleep(CALL_S)
            played_audio = call.played_audio
        assert played_audio.strip(mulaw.SILENCE), f"A {carrier} call received no audio."

    def _get_cpu_s(self):
        return sum(sum(process.cpu_times()[:2]) for process in [self._server, *self._server.children(recursive=True)])


async def main(options):
    os.environ.update(CARRIER_VARIABLES)
    port = unused_port()
    url = f"http://127.0.0.1:{port}"
    sip_address = f"127.0.0.1:{find_free_port()}"
    flags = f"--model tone --stt off --max-calls 1000 --port {port} --sip-listen {sip_address}".split()
    samples = {carrier: [] for carrier in CARRIERS}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as data_directory:
        command = [sys.executable, "-m", "offhook", "serve", *flags, "--greeting", GREETING]
        async with (
            run_server([*command, "--data-dir", data_directory], f"{url}/ready") as server,
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
        ):
            benchmark = CarrierBenchmark(server.pid, http, url, sip_address)
            await asyncio.gather(*(benchmark.run_calls(carrier, 1) for carrier in CARRIERS))  # Warm-up.
            idle_cpu_s, idle_s = await benchmark.measure_cpu(asyncio.sleep(IDLE_S))
            for carrier in CARRIERS * options.rounds:
                cpu_s, elapsed_s = await benchmark.measure_cpu(benchmark.run_calls(carrier, options.calls))
                samples[carrier].append(1000 * (cpu_s - idle_cpu_s / idle_s * elapsed_s) / (options.calls * CALL_S))
    print("carrier   CPU ms per call-second: median (min to max)   relative to Twilio")
    for carrier, values in samples.items():
        median = statistics.median(values)
        ratio = median / statistics.median(samples["twilio"])
        print(f"{carrier:9} {median:30.2f} ({min(values):.2f} to {max(values):.2f}) {ratio - 1:+17.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=40, help="concurrent calls")
    parser.add_argument("--rounds", type=int, default=3)
    uvloop.run(main(parser.parse_args()))
