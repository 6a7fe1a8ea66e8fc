"""The deployment files reference only metrics and settings that exist. deploy/check.sh validates their syntax."""

import re
from dataclasses import fields
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from offhook.cli.doctor.setup import VARIABLES
from offhook.settings import Settings

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/offhook"
PAGES = [ROOT / "docs/deployment.md", ROOT / "docs/first-call.md"]
SETTINGS = {field.name.replace("_", "-") for field in fields(Settings)}


def read_shipped_text():
    """Exclude a user's own .env file and config directory."""
    files = [path for path in DEPLOY.rglob("*") if path.is_file() and path.name != ".env"]
    return "\n".join(path.read_text() for path in [*files, *PAGES] if DEPLOY / "compose/config" not in path.parents)


@pytest.fixture
async def samples(gateway):
    async with gateway.http.get(f"{gateway.url}/metrics") as response:
        return [sample for family in text_string_to_metric_families(await response.text()) for sample in family.samples]


async def test_referenced_metrics_are_served(samples):
    used = set(re.findall(r"\b(?:offhook|process)_[a-z_]+", read_shipped_text()))
    assert len(used) > 10
    assert used - {sample.name for sample in samples} == set()


async def test_alert_labels_are_served_at_startup(samples):
    """increase() would miss the first count of a series that appeared with it."""
    selectors = re.findall(r'(offhook_\w+)\{(\w+)=~?"([^"]+)"\}', (DEPLOY / "monitoring/alerts.yaml").read_text())
    assert selectors
    for name, label, patterns in selectors:
        values = [sample.labels[label] for sample in samples if sample.name == name]
        for pattern in patterns.split("|"):
            assert any(re.fullmatch(pattern, value) for value in values), (name, pattern)


def test_dockerfile_uses_pinned_python_version():
    versions = re.findall(r"^FROM python:([\d.]+)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    assert versions == [(ROOT / ".python-version").read_text().strip()]


def test_every_alert_has_a_test():
    alerts = re.findall(r"- alert: (\w+)", (DEPLOY / "monitoring/alerts.yaml").read_text())
    assert set(alerts) == set(re.findall(r"alertname: (\w+)", (DEPLOY / "monitoring/alerts.test.yaml").read_text()))


def test_every_variable_is_a_setting_or_a_secret():
    used = set(re.findall(r"\bOFFHOOK_[A-Z_]+", read_shipped_text()))
    assert len(used) > 5
    assert used - VARIABLES == set()


def test_doctor_lists_every_environment_variable():
    files = [path for path in (ROOT / "offhook").rglob("*.py") if "doctor" not in path.parts]
    read = {name for path in files for name in re.findall(r'"(OFFHOOK_[A-Z_]+)"', path.read_text())}
    as_settings = {f"OFFHOOK_{field.name.upper()}" for field in fields(Settings)}
    assert read - as_settings == {name for name in VARIABLES - as_settings if name.startswith("OFFHOOK_")}


def test_chart_config_keys_are_settings():
    written = re.findall(r"^ +([a-z-]+) = ", (CHART / "templates/config.yaml").read_text(), re.MULTILINE)
    example = yaml.safe_load((DEPLOY / "helm/example-values.yaml").read_text())["settings"]
    assert written
    assert {*written, *example} - SETTINGS == set()


def test_stop_grace_period_exceeds_drain_timeout():
    drain_s = Settings().drain_seconds
    gateway = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]["gateway"]
    drain_variable = gateway["environment"]["OFFHOOK_DRAIN_SECONDS"]
    assert drain_variable == f"${{OFFHOOK_DRAIN_SECONDS:-{drain_s:g}}}"
    assert int(gateway["stop_grace_period"].removeprefix(f"{drain_variable}s").removesuffix("s")) > 10
    assert yaml.safe_load((CHART / "values.yaml").read_text())["drainSeconds"] == drain_s


async def test_ingress_exposes_console_assets_but_not_metrics(gateway):
    paths = yaml.safe_load((CHART / "values.yaml").read_text())["ingress"]["paths"]
    public = "|".join(entry["path"] + ("(/.*)?" if entry["pathType"] == "Prefix" else "") for entry in paths)
    async with gateway.http.get(gateway.url) as response:
        assets = re.findall(r'<(?:script|link)[^>]* (?:src|href)="(?!data:)\.?/?([^"]+)"', await response.text())
    for path in ("", "v1/calls", *assets):
        assert re.fullmatch(public, f"/{path}")
    assert not re.fullmatch(public, "/metrics")
