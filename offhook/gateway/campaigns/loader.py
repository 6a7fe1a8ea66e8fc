"""Creates a campaign from a contacts file. Nothing is dialed until the whole file has been stored."""

import asyncio
import hashlib
import uuid
from collections import Counter
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import IO, Any, cast

from msgspec import UNSET, Struct
from msgspec.structs import replace
from redis.exceptions import RedisError

from offhook.errors import InvalidFieldError
from offhook.gateway.agents.named.registry import AgentRegistry
from offhook.gateway.calls.session_config import DialRequest
from offhook.gateway.campaigns.files.messages import Footer, Header, ImportedRow, ImportRequest, RowBatch
from offhook.gateway.campaigns.files.process import FileConverter
from offhook.gateway.campaigns.hours import CallingHours
from offhook.gateway.campaigns.variables import check_placeholders, name_variables
from offhook.gateway.outbound.destinations import AllowList, get_address_key, normalize_destination
from offhook.gateway.outbound.dialer import DO_NOT_CALL_MESSAGE, Dialer, IdempotencyConflictError
from offhook.gateway.store.campaigns.contacts import ContactResult, ContactStatus
from offhook.gateway.store.campaigns.schema import CampaignConfig, CampaignOptions
from offhook.gateway.store.campaigns.store import CampaignStore, UnknownCampaignError
from offhook.gateway.store.do_not_call import DoNotCallList
from offhook.gateway.store.idempotency import compute_digest

ID_PREFIX = "CP"
MAX_LISTED_ROWS = 1000


class SkippedRow(Struct):
    row: int
    status: ContactStatus
    cause: str


class ImportReport(Struct, kw_only=True):
    """The response to POST /v1/campaigns."""

    id: str | None
    """None for a dry run."""
    total: int = 0
    counts: dict[ContactStatus, int] = {}
    variables: list[str] = []
    skipped: list[SkippedRow] = []
    """The first MAX_LISTED_ROWS rows that will not be dialed."""


class CampaignLoader:
    def __init__(
        self,
        store: CampaignStore,
        converter: FileConverter,
        dialer: Dialer,
        agents: AgentRegistry,
        do_not_call: DoNotCallList,
        allow_list: AllowList,
    ) -> None:
        self._store = store
        self._converter = converter
        self._dialer = dialer
        self._agents = agents
        self._do_not_call = do_not_call
        self._allow_list = allow_list

    async def check_file(self, file: IO[bytes], options: CampaignOptions) -> ImportReport:
        """Report what `create_campaign` would do, and store nothing."""
        await self._load_file(file, options, report := ImportReport(id=None))
        return report

    async def create_campaign(self, file: IO[bytes], options: CampaignOptions, idempotency_key: bytes) -> ImportReport:
        campaign_id = ID_PREFIX + (compute_digest(idempotency_key) if idempotency_key else uuid.uuid4().hex)
        file_hash = await asyncio.to_thread(hashlib.file_digest, cast(Any, file), "sha256")
        request_digest = compute_digest((options, file_hash.digest()))
        if not await self._store.begin_campaign(campaign_id):
            return await self._get_existing_campaign(campaign_id, request_digest)
        try:
            config = await self._load_file(file, options, report := ImportReport(id=campaign_id))
        except BaseException:
            with suppress(RedisError):  # The keys expire.
                await self._store.delete_campaign(campaign_id)
            raise
        final_counts: dict[ContactStatus, int] = {
            status: count for status, count in report.counts.items() if status != "pending"
        }
        await self._store.start_campaign(campaign_id, replace(config, request_digest=request_digest), final_counts)
        return report

    async def _get_existing_campaign(self, campaign_id: str, request_digest: str) -> ImportReport:
        try:
            state = await self._store.get_state(campaign_id)
        except UnknownCampaignError:
            raise IdempotencyConflictError("A request with this Idempotency-Key is still loading.") from None
        if (config := state.config).request_digest != request_digest:
            raise IdempotencyConflictError("This Idempotency-Key was used for a different campaign.")
        return ImportReport(id=campaign_id, total=config.row_count, counts=state.counts, variables=[*config.variables])

    async def _load_file(self, file: IO[bytes], options: CampaignOptions, report: ImportReport) -> CampaignConfig:
        """Complete `report`, and store the contacts if it has an id."""
        options = replace(options, from_=normalize_destination("from", options.from_))
        CallingHours.parse(options.hours)
        llm = self._agents.get_requested_agent(options.agent).llm
        report.counts = Counter()
        file.seek(0)
        request = ImportRequest(options.from_, options.hours, self._allow_list.entries)
        async with aclosing(self._converter.read_contacts(file, request)) as messages:
            async for message in messages:
                match message:
                    case Header(columns, phone_index):
                        variables = name_variables(columns, phone_index)
                        check_placeholders("first_message", options.first_message or "", variables)
                        check_placeholders("voicemail", options.voicemail or "", variables)
                    case RowBatch(rows):
                        await self._add_rows(rows, options, report)
                    case Footer(zone_groups):
                        pass
        if report.id and len(report.counts) == 1 and "invalid" in report.counts:
            first = report.skipped[0]
            raise InvalidFieldError("contacts", f"contacts has no valid row. Row {first.row}: {first.cause}")
        report.variables = list(variables)
        return CampaignConfig(
            options=options,
            created_at=datetime.now(UTC),
            row_count=report.total,
            columns=columns,
            variables=variables,
            outcome_fields=list(llm.outcome_properties) if llm else [],
            zone_groups=zone_groups,
        )

    async def _add_rows(self, rows: list[ImportedRow], options: CampaignOptions, report: ImportReport) -> None:
        if pending_rows := [row for row in rows if row.status == "pending"]:
            if report.id and not report.counts["pending"]:
                to = pending_rows[0].contact.address
                self._dialer.select_carrier(DialRequest(to=to, from_=options.from_, carrier=options.carrier or UNSET))
            keys = [get_address_key(row.contact.address) for row in pending_rows]
            for row, is_listed in zip(pending_rows, await self._do_not_call.has_addresses(keys), strict=True):
                if is_listed:
                    row.status = "do-not-call"
                    row.error = DO_NOT_CALL_MESSAGE
        results = {}
        for index, row in enumerate(rows, report.total):
            report.counts[row.status] += 1
            if row.status != "pending":
                results[index] = ContactResult(row.status, error=row.error)
                if len(report.skipped) < MAX_LISTED_ROWS:
                    report.skipped.append(SkippedRow(row.row_number, row.status, row.error))
        if report.id:
            contacts = {index: row.contact for index, row in enumerate(rows, report.total)}
            await self._store.add_contacts(report.id, contacts, results)
        report.total += len(rows)
        await asyncio.sleep(0)  # Reading a buffered batch does not yield to the event loop.
