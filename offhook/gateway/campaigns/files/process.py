"""Runs the child process from the node."""

import asyncio
import tempfile
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import IO

from msgspec.json import Decoder, Encoder, encode

from offhook.child_processes import build_child_environment, build_module_command
from offhook.errors import InvalidFieldError, OffhookError
from offhook.gateway.campaigns.files.messages import Failure, Footer, Header, ImportMessage, ImportRequest, RowBatch

MAX_LINE_BYTES = 16 * 2**20
CHUNK_BYTES = 256 * 1024
MAX_CHILD_COUNT = 2


class FileConverter:
    def __init__(self) -> None:
        self._semaphore = asyncio.Semaphore(MAX_CHILD_COUNT)

    async def read_contacts(
        self, file: IO[bytes], request: ImportRequest
    ) -> AsyncGenerator[Header | RowBatch | Footer]:
        """Yield the header, the batches and the footer, or raise InvalidFieldError."""
        decoder: Decoder[ImportMessage] = Decoder(ImportMessage)
        cause = "it is damaged, or needs too much memory or time. Save it as CSV UTF-8, or split it"
        async with self._run_child(file, "import", encode(request).decode()) as child:
            assert child.stdout
            while (line := await child.stdout.readline()).endswith(b"\n"):
                if isinstance(message := decoder.decode(line), Failure):
                    cause = message.cause
                    break
                yield message
                if isinstance(message, Footer):
                    return
        raise InvalidFieldError("contacts", f"contacts cannot be read: {cause}.")

    async def encode_workbook(self, batches: AsyncIterable[list[list[str]]]) -> AsyncGenerator[bytes]:
        async with self._run_child(PIPE, "export") as child:
            assert child.stdin and child.stdout
            with suppress(ConnectionError):  # The exit status reports it.
                async for rows in batches:
                    child.stdin.write(Encoder().encode_lines(rows))
                    await child.stdin.drain()
            child.stdin.close()
            while chunk := await child.stdout.read(CHUNK_BYTES):
                yield chunk
            if status := await child.wait():
                raise OffhookError(f"The workbook's process exited with status {status}. Use format=csv.")

    @asynccontextmanager
    async def _run_child(self, stdin: IO[bytes] | int, *arguments: str) -> AsyncIterator[Process]:
        """A traceback could quote a contact, so the child's errors are not logged. Its temporary files are removed."""
        async with self._semaphore:
            with tempfile.TemporaryDirectory(prefix="offhook-") as directory:
                command = [*build_module_command("offhook.gateway.campaigns.files"), *arguments]
                environment = build_child_environment() | {"TMPDIR": directory}
                child = await asyncio.create_subprocess_exec(
                    *command, stdin=stdin, stdout=PIPE, stderr=DEVNULL, env=environment, limit=MAX_LINE_BYTES
                )
                try:
                    yield child
                finally:
                    with suppress(ProcessLookupError):
                        child.kill()
                    await child.communicate()
