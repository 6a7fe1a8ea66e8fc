"""Builds the command and the environment of a child Python process."""

import os
import sys


def build_module_command(module: str) -> list[str]:
    return [sys.executable, "-P", "-m", module]


def build_child_environment() -> dict[str, str]:
    """A child imports the same code as this process, even if that runs from a source tree."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
