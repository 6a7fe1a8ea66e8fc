"""`offhook doctor`: runs read-only checks of everything that a real call needs."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable
from typing import NoReturn

from rich.console import Console
from rich.table import Table
from rich.text import Text

from offhook.cli.doctor.account import check_twilio
from offhook.cli.doctor.apps import check_agent, check_events
from offhook.cli.doctor.carriers import check_asterisk, check_plivo, check_sip, check_telnyx
from offhook.cli.doctor.findings import Finding, Verdict, report_failure
from offhook.cli.doctor.gpu import check_gpu
from offhook.cli.doctor.models import check_hearing, check_speech
from offhook.cli.doctor.public_url import check_public_url
from offhook.cli.doctor.setup import check_settings, redact_secrets
from offhook.cli.doctor.store import check_redis
from offhook.errors import OffhookError
from offhook.settings import Settings

type Check = Callable[[Settings], AsyncIterator[Finding]]
"""Raises OffhookError, with the cause and the fix, for a failure that prevents its remaining checks."""

CHECKS: dict[str, Check] = {
    "Settings": check_settings,
    "GPU": check_gpu,
    "Speech": check_speech,
    "Hearing": check_hearing,
    "Redis": check_redis,
    "Public URL": check_public_url,
    "Agent": check_agent,
    "Events": check_events,
    "Twilio": check_twilio,
    "Telnyx": check_telnyx,
    "Plivo": check_plivo,
    "Asterisk": check_asterisk,
    "SIP": check_sip,
}
CHECK_TIMEOUT_S = 60  # Importing torch from a cold disk can take most of this.
COLORS = {Verdict.OK: "green", Verdict.NOTE: "yellow", Verdict.FAIL: "bold red"}


async def run_doctor(settings: Settings) -> NoReturn:
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    failure_count = 0
    for topic, check in CHECKS.items():
        for verdict, text in await run_check(check, settings):
            failure_count += verdict is Verdict.FAIL
            _print_finding(console, topic, verdict, text)
    print(f"\n{failure_count} to fix." if failure_count else "\nNothing is wrong.", flush=True)
    os._exit(bool(failure_count))  # A normal exit would join the thread of a check that timed out.


async def run_check(check: Check, settings: Settings) -> list[Finding]:
    findings = []
    try:
        async with asyncio.timeout(CHECK_TIMEOUT_S):
            async for finding in check(settings):
                findings.append(finding)
    except TimeoutError:
        findings.append(
            report_failure(f"This check did not finish in {CHECK_TIMEOUT_S} s. Is a server or a driver stuck?")
        )
    except (OffhookError, OSError) as error:
        findings.append(report_failure(str(error)))
    except Exception as error:  # A broken installation must not hide the other checks.
        findings.append(report_failure(f"This check could not run: {type(error).__name__}: {error}"))
    return [Finding(verdict, redact_secrets(text, settings)) for verdict, text in findings]


def _print_finding(console: Console, topic: str, verdict: Verdict, text: str) -> None:
    row = Table.grid(padding=(0, 2))
    row.add_column(width=4, style=COLORS[verdict])
    row.add_column(width=max(map(len, CHECKS)))
    row.add_column(overflow="fold")
    row.add_row(verdict, topic, Text(text))
    console.print(row)
