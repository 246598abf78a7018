"""Run programs in the environments of third-party MCP clients, which scripts/install-clients creates."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.odoo import ROOT
from tests.support.service import build_environment

CLIENTS_DIRECTORY = ROOT / ".tools/clients"
PROGRAM_DIRECTORY = Path(__file__).parent
INTERPRETERS = {
    ".py": [CLIENTS_DIRECTORY / "python/bin/python", "-c"],
    ".js": ["node", "--input-type=module", "--eval"],
}

# scripts/test always creates `CLIENTS_DIRECTORY`, so a broken installation fails these tests instead of skipping them.
NEEDS_CLIENTS = pytest.mark.skipif(
    not CLIENTS_DIRECTORY.exists(), reason="run scripts/install-clients, or scripts/test"
)


def run_command(*command, **variables):
    """Run `command` in `CLIENTS_DIRECTORY`, with `variables` as environment variables (names in upper case)."""
    path = os.pathsep.join([str(CLIENTS_DIRECTORY / "node/bin"), os.environ["PATH"]])
    env = build_environment(path=path, **variables)
    return subprocess.run(command, cwd=CLIENTS_DIRECTORY, env=env, capture_output=True, text=True, timeout=120)


def run_source(source, suffix, **variables):
    """Run the program `source`, and return its stdout.

    `source` is passed as a command-line argument, because Node resolves a file's imports relative to that file.
    """
    process = run_command(*INTERPRETERS[suffix], source, **variables)
    assert process.returncode == 0, process.stderr
    return process.stdout
