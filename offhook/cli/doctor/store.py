"""Checks the shared Redis server, or the executable for an embedded one."""

from collections.abc import AsyncIterator
from typing import Any

from redis.exceptions import AuthenticationError, NoPermissionError, RedisError

from offhook.cli.doctor.findings import Finding, report_failure, report_note, report_ok
from offhook.cli.doctor.setup import can_write_in
from offhook.errors import OffhookError
from offhook.gateway.store.connection import connect_redis
from offhook.gateway.store.embedded_redis import find_server_executable
from offhook.gateway.store.server import describe_redis_error, find_configuration_problems, probe_write
from offhook.settings import Settings


async def check_redis(settings: Settings) -> AsyncIterator[Finding]:
    if settings.redis_url:
        for finding in check_server_info(await _fetch_info(settings.redis_url)):
            yield finding
        async with connect_redis(settings.redis_url) as redis:
            try:
                await probe_write(redis)
            except RedisError as error:
                yield report_failure(describe_redis_error(error))
    if not can_write_in(settings.data_dir):
        yield report_failure(f"{settings.data_dir} cannot be written. Choose another --data-dir.")
    elif not settings.redis_url:
        yield report_ok(f"The gateway runs its own {find_server_executable()}, with its data in {settings.data_dir}.")


def check_server_info(info: dict[str, Any]) -> list[Finding]:
    failures = [report_failure(problem) for problem in find_configuration_problems(info)]
    findings = failures or [report_ok(f"Redis {info['redis_version']} answers.")]
    if not info.get("aof_enabled"):
        findings.append(
            report_note("It has no append-only file, so a crash loses recent calls. Set appendonly to yes.")
        )
    return findings


async def _fetch_info(url: str) -> dict[str, Any]:
    """Use INFO, because managed servers forbid CONFIG."""
    try:
        async with connect_redis(url) as redis:
            return dict(await redis.info())
    except NoPermissionError as error:
        raise OffhookError("This Redis user may not run INFO, so the server cannot be checked. Allow it.") from error
    except OffhookError as error:
        if isinstance(error.__cause__, AuthenticationError):
            raise OffhookError("Redis wants another password. Give it as redis://:PASSWORD@HOST.") from error
        fix = "Check the address. TLS needs rediss://, and a private CA needs ?ssl_ca_certs=FILE."
        raise OffhookError(f"{str(error).rstrip('.')}. {fix}") from error
