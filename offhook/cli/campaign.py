"""`offhook campaign`."""

import asyncio
import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import aiohttp
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from offhook.cli.address import Address
from offhook.cli.campaign_options import CampaignFlags
from offhook.cli.client_key import load_client_key
from offhook.client import GatewayClient, ResponseError, read_error_response
from offhook.errors import OffhookError
from offhook.http_client import describe_error, sanitize_line
from offhook.tables import MAX_BYTES

POLL_INTERVAL_S = 0.5
MAX_FAILED_POLLS = 600  # The gateway may restart during a campaign.
TRANSFER_TIMEOUT = aiohttp.ClientTimeout(total=600)


async def run_campaign(
    address: Address, file: Path | None, flags: CampaignFlags, output: Path, resume_id: str | None
) -> None:
    if not (file and flags.from_ and not resume_id) and not (resume_id and not file and flags == CampaignFlags()):
        raise OffhookError("Give a FILE and --from NUMBER, or else --resume ID without a campaign's options.")
    if output.is_dir() or not output.parent.is_dir() or (file and output.exists() and output.samefile(file)):
        raise OffhookError(f"-o must be a file in an existing directory, and not the contacts file. It is {output}.")
    async with GatewayClient(address.base_url, load_client_key(address.data_dir)) as gateway:
        campaign_id = await _upload_contacts(gateway, file, flags) if file else resume_id
        if not campaign_id:
            return
        path = f"/v1/campaigns/{campaign_id}"
        advice = f"To continue it, run: offhook campaign --resume {campaign_id}"
        if resume_id and (await gateway.send_request("GET", path))["status"] == "paused":
            await gateway.send_request("PATCH", path, {"status": "running"})
        print(f"Campaign {campaign_id}. Ctrl-C pauses it.", flush=True)
        try:
            campaign = await _follow_campaign(gateway, path)
        except asyncio.CancelledError:
            await gateway.send_request("PATCH", path, {"status": "paused"})
            await _download_results(gateway, path, output)
            print(f"The campaign is paused. {advice}", file=sys.stderr)
            raise
        await _download_results(gateway, path, output)
    if campaign["status"] == "paused":
        raise OffhookError(f"The campaign paused itself. {sanitize_line(campaign['cause'], 1000)}\n{advice}")
    if campaign["status"] == "canceled":
        raise OffhookError("The campaign was canceled.")


async def _upload_contacts(gateway: GatewayClient, path: Path, flags: CampaignFlags) -> str | None:
    """Print the import's report, and return the campaign's id, or None for a dry run."""
    with path.open("rb") as file:
        if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise OffhookError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Split it.")
    form = aiohttp.FormData(
        {name.rstrip("_"): str(value) for name, value in asdict(flags).items() if value is not None}
    )
    form.add_field("name", sanitize_line(path.name, 150))
    form.add_field("contacts", content, filename="contacts")
    report = await gateway.send_request("POST", "/v1/campaigns", data=form, timeout=TRANSFER_TIMEOUT)
    for row in report["skipped"]:
        print(f"Row {row['row']} is skipped: {sanitize_line(row['cause'], 1000)}")
    print(f"{report['total']:,} rows: {_format_counts(report['counts'])}")
    print(f"Variables: {sanitize_line(', '.join(report['variables']), 1000) or 'none'}")
    return report["id"] and str(report["id"])


async def _follow_campaign(gateway: GatewayClient, path: str) -> dict[str, Any]:
    """Show progress until the campaign ends or pauses itself. Without a terminal, print a line for each change."""
    console = Console()
    columns = BarColumn(20), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    description = ""
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        task_id = progress.add_task("")
        while True:
            campaign = await _fetch_campaign(gateway, path)
            counts = campaign["counts"]
            finished_count = campaign["total"] - counts["pending"] - counts["calling"]
            if description != (description := _describe_campaign(campaign)) and not console.is_terminal:
                print(f"{finished_count}/{campaign['total']} {description}", flush=True)
            progress.update(task_id, completed=finished_count, total=campaign["total"], description=description)
            is_halted = campaign["status"] == "paused" and campaign["cause"]
            if (is_halted or campaign["status"] in ("completed", "canceled")) and not counts["calling"]:
                return campaign
            await asyncio.sleep(POLL_INTERVAL_S)


async def _fetch_campaign(gateway: GatewayClient, path: str) -> dict[str, Any]:
    for _ in range(MAX_FAILED_POLLS):
        try:
            return dict(await gateway.send_request("GET", path))
        except OffhookError as error:
            if isinstance(error, ResponseError) and error.status < 500:
                raise
            cause = error
        await asyncio.sleep(POLL_INTERVAL_S)
    raise OffhookError(f"{cause}\nThe campaign continues when the gateway does. Follow it with --resume and its id.")


async def _download_results(gateway: GatewayClient, path: str, output: Path) -> None:
    url = f"{gateway.url}{path}/results?format={'xlsx' if output.suffix.lower() == '.xlsx' else 'csv'}"
    try:
        async with gateway.http.get(url, headers=gateway.headers, timeout=TRANSFER_TIMEOUT) as response:
            if not response.ok:
                raise await read_error_response(response)
            output.write_bytes(await response.read())
    except (aiohttp.ClientError, TimeoutError) as error:
        raise OffhookError(f"GET {url} failed: {describe_error(error)}") from error
    print(f"Wrote {output}.")


def _describe_campaign(campaign: dict[str, Any]) -> str:
    parts = [f"[{campaign['status']}] {_format_counts(campaign['counts'])}."]
    if next_call_at := campaign["next_call_at"]:
        parts.append(f"The next call is at {datetime.fromisoformat(next_call_at).astimezone():%a %H:%M %Z}.")
    elif campaign["cause"] and campaign["status"] == "running":
        parts.append(sanitize_line(campaign["cause"]))
    return " ".join(parts)


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
