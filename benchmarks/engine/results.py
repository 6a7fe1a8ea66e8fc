"""Result files, and the tables that are printed as they fill."""

import asyncio
import traceback
from contextlib import asynccontextmanager

import msgspec

from offhook.errors import OffhookError

FORMAT_VERSION = 1


class ResultFile:
    """A JSON object with `format`, `rows`, `failures` and `fields`' keys. Every change is saved at once."""

    def __init__(self, path, **fields):
        self._path = path
        self.rows = []
        self.failures = []
        self._content = {"format": FORMAT_VERSION, "rows": self.rows, "failures": self.failures}
        self.update(**fields)

    def update(self, **fields):
        self._content |= fields
        draft = self._path.with_suffix(".tmp")
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(self._content, enc_hook=str)) + b"\n")
        draft.replace(self._path)

    def add_row(self, row):
        self.rows.append(row)
        self.update()

    @asynccontextmanager
    async def record_failure(self, name, timeout_s=None):
        """Record an exception or a timeout in the block as a failure of `name`, and suppress it."""
        timeout = asyncio.timeout(timeout_s)
        try:
            async with timeout:
                yield
        except Exception as error:
            if timeout.expired():
                cause = f"It exceeded its timeout of {timeout_s:g} s."
            else:
                cause = str(error) if isinstance(error, OffhookError) else traceback.format_exc()
            print(f"FAILED: {name}. {cause}", flush=True)
            self.failures.append({"name": name, "cause": cause})
            self.update()


def print_header(columns):
    print("  ".join(columns), flush=True)


def print_row(columns, values):
    """Align each of `values` with its title in `columns`. None is printed as a dash."""
    cells = ["-" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value) for value in values]
    print("  ".join(cell.rjust(len(title)) for title, cell in zip(columns, cells, strict=True)), flush=True)
