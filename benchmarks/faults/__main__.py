"""Injects faults into real gateway processes, and prints the results as a Markdown table.

python -m benchmarks.faults [scenario ...]
"""

import argparse
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

from benchmarks.faults.harness import open_harness
from benchmarks.faults.health import assert_health_names_cause
from benchmarks.faults.scenarios import SCENARIOS
from offhook.cli.loop import run_event_loop


async def run_scenario(name: str) -> bool:
    """Print the scenario's row, and return whether it passed. The log of a failed scenario is kept."""
    scenario = SCENARIOS[name]
    directory = Path(tempfile.mkdtemp(prefix=f"faults-{name}-"))
    try:
        async with open_harness(directory) as harness:
            summary = await scenario(harness)
            await assert_health_names_cause(harness, name)
    except Exception as error:
        with (directory / "log").open("a") as log:
            traceback.print_exc(file=log)
        print(f"| `{name}` | {scenario.__doc__} | **fail** | {error!r}. See {directory / 'log'} |", flush=True)
        return False
    print(f"| `{name}` | {scenario.__doc__} | pass | {summary} |", flush=True)
    shutil.rmtree(directory)
    return True


async def run_scenarios(names: list[str]) -> bool:
    print("| Scenario | Fault | Result | Figures |\n|---|---|---|---|", flush=True)
    return all([await run_scenario(name) for name in names])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="*", help=f"Any of {', '.join(SCENARIOS)}. By default, all of them.")
    names = parser.parse_args().scenario or list(SCENARIOS)
    if unknown_names := [name for name in names if name not in SCENARIOS]:
        parser.error(f"unknown scenario {unknown_names[0]!r}. Choose from: {', '.join(SCENARIOS)}.")
    sys.exit(0 if run_event_loop(run_scenarios(names), "WARNING") else 1)
