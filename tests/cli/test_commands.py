"""The commands, as a user runs them."""

import json
import os
import re
import signal
import socket
import stat
import subprocess
import sys
import wave
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import pytest
from safetensors.numpy import load_file

from offhook.cli import main
from offhook.cli.demo import run_demo
from offhook.codecs import mulaw
from offhook.codecs.files import read_audio
from offhook.loadtest.carrier import SimulatedCall
from offhook.recognition.reference import count_word_errors
from offhook.settings import CallSettings
from tests.support.gateway import API_KEY

OFFHOOK = [sys.executable, "-m", "offhook"]


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))


def run_offhook(*arguments, **options):
    return subprocess.run([*OFFHOOK, *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.fixture
def get_error(monkeypatch, capsys):
    """Return a function that runs a failing command in this process, which saves the imports of a new one."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", os.environ.get("OPENBLAS_NUM_THREADS", "1"))  # `main` sets it.
    monkeypatch.setattr("offhook.cli.loop.configure_logs", lambda _: None)
    switch_interval_s = sys.getswitchinterval()

    def get_error(*arguments):
        monkeypatch.setattr(sys, "argv", ["offhook", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        return capsys.readouterr().err + raised.value.code  # Python prints a string code, and exits with 1.

    yield get_error
    sys.setswitchinterval(switch_interval_s)


def read_samples(path):
    with wave.open(str(path)) as file:
        pcm = np.frombuffer(file.readframes(file.getnframes()), np.int16).reshape(-1, file.getnchannels())
        return pcm / np.float32(32768), file.getframerate()


@contextmanager
def run_server():
    flags = "--stt off --model tone --port 0 --data-dir data"
    command = [*OFFHOOK, "serve", *flags.split(), "--greeting", "Top secret."]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server, next(re.search(r"http://\S+", line)[0] for line in server.stdout if "ready" in line)
        finally:
            server.terminate()


def test_say_reads_stdin(tmp_path, listener):
    text = "Your table is ready. Please come to the front desk."
    run_offhook("say", "-", "-o", "out.wav", "--temperature", 0, input=text, check=True)
    pcm, rate = read_samples("out.wav")
    assert (rate, pcm.shape[1]) == (24000, 1)
    assert count_word_errors(text, listener.transcribe(mulaw.encode(read_audio(tmp_path / "out.wav", 8000)))) <= 2


def test_dry_run_prints_text_without_loading_model(tmp_path):
    (tmp_path / "words.csv").write_text("Text;Say\nSQL;sequel\n")
    flags = ["say", "**SQL** is $4.75.", "--dry-run", "--lexicon", "words.csv", "--model", "./no/such/directory"]
    assert run_offhook(*flags).stdout == "sequel is four dollars and seventy-five cents.\n"
    assert run_offhook(*flags, "--raw").stdout == "**SQL** is $4.75.\n"
    assert run_offhook("say", "4 €", "--dry-run", "--language", "fr-FR").stdout == "quatre euros\n"
    assert "no rules for reading 'Frnch'" in run_offhook("say", "4 €", "--dry-run", "--language", "Frnch").stderr


def test_raw_greedy_say_matches_official_waveform(tiny_models):
    directory = tiny_models / "1b7"
    text = json.loads((directory / "reference.json").read_text())[0]["text"]
    flags = ["--model", directory, "--voice", "RYAN", "--raw", "--temperature", 0, "--max-seconds", 1.5]
    run_offhook("say", text, "-o", "out.wav", *flags, check=True)
    expected = load_file(directory / "reference.safetensors")["0.wave"][:36000]
    np.testing.assert_allclose(read_samples("out.wav")[0][:, 0], expected, atol=4e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["say", " ", "-o", "out.wav"], "no text"),
        (["say", "Hi", "-o", "out.txt"], "extension"),
        (["demo", "--greeting", " "], "needs a greeting"),
        (["say", "Hi", "-o", "out.wav", "--model", "piper", "--voice", "ryan"], "Unknown voice 'ryan'"),
        (["say", "Hi", "-o", "out.wav", "--model", "./no/such/directory"], "is not a directory"),
        (["serve", "--stt", "off", "--port", "0", "--model", "./no/such/directory"], "is not a directory"),
        (["serve", "--agent-url", "ws://a", "--llm-url", "http://a"], "Choose one agent"),
        (["serve", "--agent-url", "https://a"], "ws://"),
        (["serve", "--lexicon", "none.csv"], "none.csv"),
        (["serve", "--max-batch", "0"], "max_batch must be from 1"),
        (["loadtest", "speech", "ftp://127.0.0.1"], "The URL must look like"),
        (["loadtest", "speech", "127.0.0.1", "--rps", "0"], "--rps must be from"),
        (["loadtest", "calls", "127.0.0.1", "--json", "no/such/out.json"], "Cannot write"),
        (["serve", "--public-url", "example.com"], "--public-url"),
        (["serve", "--redis-url", "unix:///no/such/socket"], "OFFHOOK_API_KEY"),
    ],
)
def test_invalid_arguments_print_one_line_error(tmp_path, get_error, arguments, cause):
    error = get_error(*arguments)
    assert error.startswith("Error: ") and cause in error and "\n" not in error
    assert not list(tmp_path.glob("out.*"))


def test_flag_overrides_variable_overrides_file(tmp_path, monkeypatch, get_error):
    def get_model_source(*flags):
        return re.search(r"\./(\w+)", get_error("say", "Hi", "-o", "out.wav", *flags))[1]

    (tmp_path / "offhook.toml").write_bytes('\ufeffModel = "./file"\r\nmax_calls = 3\r\n'.encode())
    assert get_model_source() == "file"
    monkeypatch.setenv("OFFHOOK_MODEL", "./variable")
    assert (get_model_source(), get_model_source("--model", "./flag")) == ("variable", "flag")
    monkeypatch.setenv("OFFHOOK_MODEL", "")
    assert get_model_source() == "file"


def test_invalid_redis_url_is_not_echoed(monkeypatch):
    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)
    result = run_offhook("serve", "--port", 0, "--redis-url", "redis://:s3cret/x@127.0.0.1:1")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "--redis-url" in result.stderr and "s3cret" not in result.stderr


def test_unknown_flag_is_not_synthesized(tmp_path):
    assert run_offhook("say", "--loud", "-o", "out.wav", "--model", "tone").returncode
    assert not (tmp_path / "out.wav").exists()


def test_misspelled_setting_gets_suggestion(tmp_path, get_error):
    (tmp_path / "offhook.toml").write_text('pubic_url = "https://example.com"')
    assert "unknown setting, pubic_url. Did you mean public-url?" in get_error("serve")


async def test_demo_barges_in_and_records_both_channels(listener, capsys, monkeypatch):
    # The call runs in real time, so shorten it.
    monkeypatch.setattr("offhook.cli.demo.BARGE_IN_AFTER_S", 1.8)
    monkeypatch.setattr("offhook.gateway.agents.demo.INTERRUPT_REPLY", "I heard your voice.")
    monkeypatch.setattr("offhook.gateway.agents.demo.GOODBYE", "Goodbye.")
    await run_demo(CallSettings(stt="openai/whisper-base"), Path("demo.wav"))  # In this process, where Piper is greedy.
    report = capsys.readouterr().out
    assert "Barge-in: the agent stops" in report and "[interrupted]" in report and "hangs up" in report
    pcm, rate = read_samples("demo.wav")
    caller, agent = (listener.transcribe(mulaw.encode(side)).lower() for side in pcm.T)
    assert rate == 8000 and "question" in caller and "thank you" not in caller
    assert all(words in agent for words in ("thank you for calling", "your voice", "ask you a question"))
    assert "pound key" not in agent


@pytest.mark.parametrize(("stop", "reason"), [(signal.SIGINT, "gateway_stopped"), (signal.SIGKILL, None)])
async def test_serve_persists_key_and_records_without_logging_private_data(tmp_path, stop, reason):
    async with aiohttp.ClientSession() as http:
        with run_server() as (server, url):
            key = (tmp_path / "data/api-key").read_text().strip()
            async with SimulatedCall(http, url, key) as call:
                await call.wait_for("quiet")
                with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
                    connection.sendall(f"GET /v1/calls HTTP/1.1\r\nAuthorization: Bearer {key}\r\r\n\r\n".encode())
                    assert b" 400 " in connection.recv(100)
                server.send_signal(stop)
                await call.wait_for("closed")
            # Redis shares these pipes, so they close only when it has stopped too.
            printed, logged = server.communicate(timeout=20)
        with run_server() as (_, url):
            async with http.get(f"{url}/v1/calls/{call.id}", headers={"Authorization": f"Bearer {key}"}) as response:
                record = await response.json()

    assert (record["end_reason"], record["turns"][0]["text"]) == (reason, "Top secret.")
    assert stat.S_IMODE((tmp_path / "data/api-key").stat().st_mode) == 0o600
    assert not any(private in printed + logged for private in (key, "Top secret", "2025550142"))
    call_lines = [line for line in map(json.loads, logged.splitlines()) if line["event"].startswith("call")]
    assert len(call_lines) >= 2 and {line["call_id"] for line in call_lines} == {call.id}


def test_load_tests_find_key_and_write_reports_on_failure(tmp_path):
    reports = ["--data-dir", "data", "--json", "out.json", "--html", "out.html"]
    with run_server() as (_, url):
        result = run_offhook("loadtest", "speech", url, "--seconds", 1, "--budget-per-million", 0.01, *reports)
        results = json.loads((tmp_path / "out.json").read_text())
        page = (tmp_path / "out.html").read_text()
        assert (result.returncode, results["passed"], results["errors"]) == (1, False, 0) and results["requests"] > 5
        for name in ("first_byte_ms", "audible_ttfa_ms", "leading_silence_ms"):
            assert 0 <= results[name]["p50"] <= results[name]["p95"] <= results[name]["p99"] <= results[name]["max"]
        assert re.search(r"FAIL +Cost", result.stdout) and "warming up" in result.stderr
        assert page.count("<svg") == 4 and not re.search(r"""(src|href)=["'](?!#)|url\((?!#)""", page)

        result = run_offhook("loadtest", "calls", url, "--calls", 2, "--seconds", 1.5, *reports)
        results = json.loads((tmp_path / "out.json").read_text())
        assert (results["calls"], results["failures"], result.returncode) == (2, 0, int(not results["passed"]))
