import os
import subprocess
import sys

import pytest

from offhook.cli.commands import app
from offhook.errors import OffhookError


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("test", "Give either"),
        ("test a.yaml --from-call CA1", "Give either"),
        ("test a.yaml -o b.yaml", "--output is for --from-call"),
        ("test a.yaml --junit a.yaml", "would overwrite"),
        ("test --junit a.yaml b.yaml", "would overwrite"),
        ("test a.yaml --junit .", "is a directory"),
    ],
)
def test_invalid_flags(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OffhookError, match=cause):
        app(arguments.split())


def test_invalid_file_exits_with_1_and_writes_junit(tmp_path):
    (path := tmp_path / "a.yaml").write_text("steps:\n- säy: Hi\n", "utf-8")
    command = [sys.executable, "-m", "offhook", "test", path, "--junit", tmp_path / "new/junit.xml"]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert process.returncode == 1 and r"a.yaml: line 2: a step has the unknown key 's\xe4y'" in process.stdout
    assert "'säy'" in (tmp_path / "new/junit.xml").read_text("utf-8")
