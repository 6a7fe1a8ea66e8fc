"""Declares the flags of `offhook test`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from offhook.cli.address import LOCAL, Address
from offhook.errors import OffhookError
from offhook.loadtest.options import CarrierName


def scenario_command(
    *files: Path,
    junit: Path | None = None,
    carrier: CarrierName = "twilio",
    concurrency: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))] = 1,
    audio_dir: Path = Path("failed-calls"),
    from_call: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    address: Address = LOCAL,
) -> None:
    """Call a running gateway with scripted callers, and check what they hear.

    Parameters
    ----------
    files
        Scenario files, or directories of them.
    junit
        Write the results to this file, as JUnit XML.
    carrier
        The protocol that callers use. The gateway must have that carrier enabled.
    concurrency
        The number of scenarios that run at once.
    audio_dir
        The directory in which the audio of each failed call is saved.
    from_call
        Convert the call with this id to a scenario, instead of running any.
    output
        The file for that scenario. By default, standard output.
    """
    from offhook.cli.loop import run_event_loop
    from offhook.cli.scenario_tests import export_call, run_scenario_tests

    if bool(files) == bool(from_call):
        raise OffhookError("Give either scenario files to run, or --from-call ID.")
    if output and not from_call:
        raise OffhookError("--output is for --from-call. For test results, use --junit.")
    if junit and from_call:
        raise OffhookError("--junit is for test results. For the scenario of --from-call, use --output.")
    if junit and junit.suffix.lower() in (".yaml", ".yml"):  # As in `offhook test --junit *.yaml`.
        raise OffhookError(f"--junit would overwrite the scenario {junit}. Give it an XML file's name.")
    if path := junit or output:
        if path.is_dir():
            raise OffhookError(f"Cannot write {path}: it is a directory.")
        path.parent.mkdir(parents=True, exist_ok=True)
    if from_call:
        run_event_loop(export_call(address, from_call, output), log_level="WARNING")
    elif not run_event_loop(run_scenario_tests(address, files, carrier, concurrency, audio_dir, junit), "WARNING"):
        raise SystemExit(1)
