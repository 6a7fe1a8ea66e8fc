"""`offhook loadtest`: shows progress, prints the report, and writes its files."""

import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Any

import rich.progress
import rich.table
from rich.console import Console
from rich.text import Text

from offhook.cli.client_key import load_client_key
from offhook.cli.loop import run_event_loop
from offhook.cli.scenario_speech import add_speech
from offhook.errors import OffhookError
from offhook.http_client import sanitize_line
from offhook.loadtest.calls.report import run_call_test
from offhook.loadtest.calls.utterances import SCRIPT_DIRECTORY, read_recordings
from offhook.loadtest.monitor import ProgressCallback
from offhook.loadtest.options import CallOptions, LoadOptions, SpeechOptions
from offhook.loadtest.report import Report
from offhook.loadtest.scenarios.loader import find_scenario_files, load_scenario
from offhook.loadtest.speech.sweep import run_speech_test

LOG_INTERVAL_S = 10
COLORS = {True: "green", False: "bold red", None: "dim"}


def run_speech_command(url: str, options: SpeechOptions, data_dir: Path) -> None:
    _run_test(lambda progress, stop: run_speech_test(url, load_client_key(data_dir), options, progress, stop), options)


def run_calls_command(url: str, options: CallOptions, data_dir: Path) -> None:
    async def test(progress: ProgressCallback, stop: Event) -> Report:
        recordings = read_recordings(options.caller_audio or SCRIPT_DIRECTORY)
        scenarios = []
        for result in await add_speech([load_scenario(path) for path in find_scenario_files(options.scenario)]):
            if isinstance(result, OffhookError):
                raise result
            scenarios.append(result)
        return await run_call_test(url, load_client_key(data_dir), recordings, options, progress, stop, scenarios)

    _run_test(test, options)


def _run_test(test: Callable[[ProgressCallback, Event], Coroutine[Any, Any, Report]], options: LoadOptions) -> None:
    for path in filter(None, (options.json, options.html)):
        if path.is_dir() or not path.parent.is_dir():
            raise OffhookError(f"Cannot write {path}: it must be a file, in a directory that exists.")
    if options.json and options.json == options.html:
        raise OffhookError("--json and --html name the same file.")
    with _show_progress() as progress:
        report = run_event_loop(test(progress, _install_stop_handler()), log_level="WARNING")
    try:
        _print_report(report)
    finally:  # Printing fails if the terminal has closed.
        _write_files(report, options)
    if not report.passed:
        sys.exit(1)


def _install_stop_handler() -> Event:
    """The first signal ends the test with a report. The second aborts it, but a sweep still restores its parameters."""
    stop = Event()

    def handle_signal(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(number, handle_signal)
    return stop


def _write_files(report: Report, options: LoadOptions) -> None:
    if options.json:
        options.json.write_bytes(report.encode_json())
    if options.html:
        from offhook.loadtest.page import render_page

        options.html.write_text(render_page(report), "utf-8")


@contextmanager
def _show_progress() -> Iterator[ProgressCallback]:
    """Draw a bar on a terminal, or else log a line periodically. There is no refresh thread, which would add lag."""
    console = Console(stderr=True)
    logged_at = -LOG_INTERVAL_S
    columns = rich.progress.BarColumn(24), "{task.percentage:3.0f}%", "{task.description}"
    is_live = console.is_terminal
    with rich.progress.Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not is_live
    ) as bar:
        task = bar.add_task("Starting", total=1)

        def update_progress(fraction: float, status: str) -> None:
            nonlocal logged_at
            bar.update(task, completed=fraction, description=status, refresh=True)
            if not is_live and monotonic() - logged_at >= LOG_INTERVAL_S:
                logged_at = int(monotonic())
                print(f"{fraction:4.0%} {status}", file=sys.stderr, flush=True)

        yield update_progress


def _print_report(report: Report) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(f"\n{report.heading}: {report.setup}")
    for header, rows in [report.cause_table, *report.tables]:
        if rows:
            table = rich.table.Table(header[0], box=None, pad_edge=False)
            for title in header[1:]:
                table.add_column(title, justify="right")
            for row in rows:
                table.add_row(*map(_sanitize_text, row))
            console.print("", table)
    checks = rich.table.Table(box=None, show_header=False, pad_edge=False)
    for check in report.checks:
        checks.add_row(Text(check.outcome, COLORS[check.passed]), check.name, _sanitize_text(check.detail))
    verdict = Text("Passed." if report.passed else "Failed.", COLORS[report.passed])
    console.print("", checks, "")
    console.print(verdict, report.conclusion)


def _sanitize_text(text: str) -> Text:
    """Remove control characters, because `text` may come from the server."""
    return Text(sanitize_line(text, len(text)))
