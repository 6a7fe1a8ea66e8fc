"""The child process. `import REQUEST` reads a contacts file, and `export` converts JSON rows to a workbook.

Both read standard input and write standard output.
"""

import os
import resource
import signal
import sys

from msgspec.json import decode, encode

from offhook.gateway.campaigns.files.messages import Failure, ImportRequest

MAX_MEMORY_BYTES = 768 * 2**20  # A small workbook can decompress to any size, or have cells that are far apart.
MAX_CPU_S = 120


def run_import(request: ImportRequest) -> None:
    from offhook.gateway.campaigns.files.importer import import_contacts

    try:
        for message in import_contacts(sys.stdin.buffer, request):
            sys.stdout.buffer.write(encode(message) + b"\n")
    except ValueError as error:
        sys.stdout.buffer.write(encode(Failure(str(error))) + b"\n")


def run_export() -> None:
    """Every cell is a string, so that no number loses a leading zero or plus sign, and no text becomes a formula."""
    from xlsxwriter import Workbook

    with Workbook(sys.stdout.buffer, {"constant_memory": True}) as workbook:
        worksheet = workbook.add_worksheet("Results")
        worksheet.freeze_panes(1, 0)
        worksheet.set_column(0, 255, 18, workbook.add_format({"num_format": "@"}))
        for row_index, line in enumerate(sys.stdin.buffer):
            for column_index, cell in enumerate(decode(line, type=list[str])):
                if cell:
                    worksheet.write_string(row_index, column_index, cell)


if __name__ == "__main__":
    os.nice(5)  # Live calls come first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group, but the node drains.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_S, MAX_CPU_S))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    if sys.argv[1] == "import":
        run_import(decode(sys.argv[2], type=ImportRequest))
    else:
        run_export()
