"""The manual's links resolve, and its reference tables match the code."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from docs.generate_settings import PAGE_PATH, render_page
from offhook.call.events import EndReason
from offhook.gateway.api.monitoring import COUNTERS, GAUGES
from offhook.gateway.metrics import Metrics
from offhook.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SOURCE_DIRECTORIES = ("benchmarks", "deploy", "examples", "offhook")
SOURCE_SUFFIXES = {".conf", ".html", ".js", ".json", ".py", ".sh", ".toml", ".txt", ".yaml", ""}


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_links(page):
    """Return the relative links in `page`, each with a path."""
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page))
    return [page.name + link if link.startswith("#") else link for link in links]


def is_valid_link(directory, link):
    path, _, anchor = link.partition("#")
    target = directory / path
    return target.exists() and (not anchor or anchor in list_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert [link for link in list_links(page) if not is_valid_link(page.parent, link)] == []


def test_references_in_source_resolve():
    paths = [path for name in SOURCE_DIRECTORIES for path in (ROOT / name).rglob("*") if path.is_file()]
    source = "\n".join(path.read_text(errors="replace") for path in paths if path.suffix in SOURCE_SUFFIXES)
    links = re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", source)
    assert links
    assert [link for link in links if not is_valid_link(ROOT, link)] == []


def test_readme_links_every_page():
    linked = {link.partition("#")[0] for link in list_links(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - linked == set()


def test_settings_page_is_current():
    page = PAGE_PATH.read_text()
    assert page == render_page(page), "Run python docs/generate_settings.py"
    assert len(re.findall(r"^\| `--", page, re.MULTILINE)) == len(fields(Settings))


def test_every_end_reason_is_documented():
    page = (ROOT / "docs/calls.md").read_text()
    assert [reason.value for reason in EndReason if f"`{reason.value}`" not in page] == []


def test_every_metric_is_documented():
    names = {*GAUGES, *(f"{name}_total" for name in COUNTERS)}
    for metric in Metrics().registry.collect():
        if metric.name.startswith("offhook_"):
            names.add(metric.name.removeprefix("offhook_") + ("_total" if metric.type == "counter" else ""))
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in sorted(names) if f"`{name}`" not in page] == []
