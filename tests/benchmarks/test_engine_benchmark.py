"""The benchmark's control flow and bookkeeping. No timing is checked."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from benchmarks.engine import calls, load
from benchmarks.engine.processes import run_module
from benchmarks.engine.results import ResultFile
from benchmarks.engine.target import Target
from offhook.loadtest.calls.utterances import SCRIPT_DIRECTORY
from offhook.loadtest.options import SpeechOptions
from offhook.loadtest.speech.arrivals import iter_arrival_times
from tests.support.gateway import API_KEY


@pytest.fixture
def results(tmp_path):
    return ResultFile(tmp_path / "results.json")


def read_saved(directory, name="results"):
    return json.loads((directory / f"{name}.json").read_text())


async def test_an_exception_or_a_timeout_loses_no_other_row(results, tmp_path):
    results.add_row({"index": 0})
    async with results.record_failure("raises"):
        raise ValueError("bad row")
    async with results.record_failure("hangs", 0.01):
        await asyncio.Event().wait()
    results.add_row({"index": 1})
    saved = read_saved(tmp_path)
    assert (saved["format"], saved["rows"]) == (1, [{"index": 0}, {"index": 1}])
    causes = {failure["name"]: failure["cause"] for failure in saved["failures"]}
    assert "ValueError: bad row" in causes["raises"] and "timeout of 0.01 s" in causes["hangs"]


async def test_a_cancelled_part_is_killed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hang.py").write_text("import os, signal; os.mkdir(f'pid-{os.getpid()}'); signal.pause()")
    task = asyncio.create_task(run_module("hang"))
    while not (markers := list(tmp_path.glob("pid-*"))):
        await asyncio.sleep(0.05)
    task.cancel()
    await asyncio.wait([task])
    assert not psutil.pid_exists(int(markers[0].name.removeprefix("pid-")))


async def test_load_row_counts_every_request(start_gateway, results, tmp_path):
    target = Target((await start_gateway()).url, API_KEY)
    options = SimpleNamespace(seconds=1, warmup_seconds=0, request_timeout=60, peak_rps=[])
    await load.measure_rows(target, [("default", 4)], options, results)
    expected = len(list(iter_arrival_times(4, SpeechOptions(seconds=2, warmup=0))))
    [row] = read_saved(tmp_path)["rows"]
    assert (row["requests"], row["errors"], results.failures) == (expected, 0, [])


async def test_calls_row_includes_the_timings_of_their_records(start_gateway, results, tmp_path):
    target = Target((await start_gateway(greeting="Hello.")).url, API_KEY)
    options = SimpleNamespace(calls=[3], calls_seconds=10, caller_audio=SCRIPT_DIRECTORY)
    await calls.measure_calls(target, options, results)
    [row] = read_saved(tmp_path)["rows"]
    assert (row["calls"], row["failures"], results.failures) == (3, 0, [])
    assert row["synthesis_ms"]["count"] >= 3


def test_a_server_that_cannot_start_fails_both_parts_and_leaves_its_log(tmp_path):
    flags = ["--parts", "load", "calls", "--model", "tone", "--stt", "off", "--serve-flags=--no-such-flag"]
    command = [sys.executable, "-m", "benchmarks.engine", *flags, "--output-directory", tmp_path]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 1
    assert [failure["name"] for failure in read_saved(tmp_path, "summary")["failures"]] == ["load", "calls"]
    assert "--no-such-flag" in (tmp_path / "server.log").read_text()
