"""Runs and supervises Redis as a child process, so that a single node uses the same storage code as a cluster."""

import asyncio
import os
import shutil
import signal
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import structlog
from filelock import AsyncFileLock, Timeout
from redis.asyncio import Redis
from redis.exceptions import BusyLoadingError, RedisError

from offhook.errors import OffhookError
from offhook.gateway.store.aof_repair import remove_temporary_files, repair_tail
from offhook.gateway.tasks import run_in_background

log = structlog.get_logger()

RESTART_DELAY_S = 0.5
STARTUP_POLL_INTERVAL_S = 0.02
PROBE_INTERVAL_S = 1.0
PROBE_TIMEOUT_S = 1.0
MAX_FAILED_PROBES = 6  # A count rather than a duration, so that a suspended machine does not look like a frozen server.
STOP_TIMEOUT_S = 10
# The shell stops Redis when its standard input closes, which happens however the gateway exits. With SIGXFSZ ignored,
# a file size limit makes writes fail as a full disk does, instead of killing Redis.
_WATCHDOG_SCRIPT = """
trap '' XFSZ
exec 3<&0
"$@" & server=$!
(read -r _ <&3; kill $server; kill -CONT $server 2>/dev/null) & reader=$!
wait $server 2>/dev/null
kill $reader 2>/dev/null
"""


def find_server_executable() -> str:
    if executable := shutil.which("redis-server") or shutil.which("valkey-server"):
        return executable
    raise OffhookError("redis-server is not installed. Install it, or point --redis-url at a running one.")


@asynccontextmanager
async def run_embedded_redis(data_dir: Path) -> AsyncIterator[str]:
    """Yield the URL of a server that listens only on a Unix socket and stores its data under `data_dir`."""
    executable = find_server_executable()
    directory = data_dir.resolve() / "redis"
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = await AsyncFileLock(directory / "lock", timeout=1).acquire()
    except Timeout as error:
        raise OffhookError(f"Another gateway is using {data_dir}. Give this one its own --data-dir.") from error
    except OSError as error:
        raise OffhookError(f"Cannot write to --data-dir {data_dir}: {error.strerror}.") from error
    async with lock:
        with tempfile.TemporaryDirectory(prefix="offhook-") as socket_directory:  # A Unix socket's path must be short.
            server = _RedisProcess(executable, directory, Path(socket_directory, "redis.sock"))
            try:
                await server.start()
                async with run_in_background(server.supervise):
                    yield server.url
            finally:
                await server.stop()


class _RedisProcess:
    def __init__(self, executable: str, directory: Path, socket_path: Path) -> None:
        self.url = f"unix://{socket_path}"
        self._executable = executable
        self._directory = directory
        self._socket_path = socket_path
        self._log_path = directory / "redis.log"
        self._watchdog: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        """Return once the server has loaded its data, or raise OffhookError."""
        try:
            self._prepare_directories()
            while not await self._launch_server():
                if not await asyncio.to_thread(repair_tail, self._directory, self._executable):
                    last_line = self._log_path.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise OffhookError(f"redis-server did not start. {self._log_path} ends with: {last_line}")
        except OSError as error:
            raise OffhookError(f"redis-server did not start: {error}") from error

    async def supervise(self) -> None:
        while True:
            log.error("restarting the private Redis", cause=await self._wait_for_failure(), log=str(self._log_path))
            await self.stop()
            await asyncio.sleep(RESTART_DELAY_S)
            try:
                await self.start()
            except OffhookError as error:
                log.error("the private Redis did not restart", cause=str(error))

    async def stop(self) -> None:
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.close()
            await self._wait_for_exit(STOP_TIMEOUT_S)
            await self._kill_processes()

    def _prepare_directories(self) -> None:
        """Recreate any that was removed, as a cleaner of /tmp does."""
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        remove_temporary_files(self._directory)
        socket_directory = self._socket_path.parent
        socket_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if socket_directory.lstat().st_uid != os.getuid():
            raise OffhookError(f"{socket_directory} now belongs to another user. Start the gateway again.")

    async def _launch_server(self) -> bool:
        """Return whether the server became responsive, or False if it exited."""
        options = {"port": 0, "unixsocket": self._socket_path, "appendonly": "yes", "save": ""}
        options |= {"logfile": self._log_path.name, "loglevel": "warning"}
        arguments = [part for name, value in options.items() for part in (f"--{name}", str(value))]
        self._watchdog = await asyncio.create_subprocess_exec(
            *("sh", "-c", _WATCHDOG_SCRIPT, "offhook-redis", self._executable, *arguments),
            cwd=self._directory,
            stdin=asyncio.subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must not stop Redis before the last records are written.
        )
        while not await self._wait_for_exit(STARTUP_POLL_INTERVAL_S):
            with suppress(RedisError):
                await self._probe_server()
                return True
        await self.stop()
        return False

    async def _wait_for_failure(self) -> str:
        """Return the cause once the server needs a restart."""
        failed_probe_count = 0
        while not await self._wait_for_exit(PROBE_INTERVAL_S):
            for path in (self._socket_path, self._directory):
                if not path.exists():
                    return f"{path} was removed."
            try:
                with suppress(BusyLoadingError):
                    await self._probe_server()
                failed_probe_count = 0
            except RedisError as error:
                failed_probe_count += 1
                if failed_probe_count == MAX_FAILED_PROBES:
                    await self._kill_processes()
                    return f"It failed {MAX_FAILED_PROBES} consecutive probes: {error}"
        return "It has exited."

    async def _probe_server(self) -> None:
        """Raise RedisError unless the server answers reads. A full disk or memory is no reason for a restart."""
        async with Redis.from_url(self.url, socket_timeout=PROBE_TIMEOUT_S) as redis:
            await redis.dbsize()  # Unlike PING, this fails until the data has loaded, and works on a full disk.

    async def _wait_for_exit(self, timeout_s: float) -> bool:
        if self._watchdog:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._watchdog.wait(), timeout_s)
        return not self._watchdog or self._watchdog.returncode is not None

    async def _kill_processes(self) -> None:
        """Kill the whole process group, so that no old server or rewrite writes to the files of the next."""
        if watchdog := self._watchdog:
            with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group of zombies.
                os.killpg(watchdog.pid, signal.SIGKILL)
            await watchdog.wait()
            self._watchdog = None
