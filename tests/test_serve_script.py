"""`scripts/serve` in a new clone, with an environment whose Python only notes what it is asked."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.bridge import ROOT

PYTHON = """#!/bin/sh
echo "$*" >> asked
case "$*" in *_lacks_local*) test -e lacks-local;; esac
"""
OWN_MODEL = "agents:\n  a: {model: %s}\n"


@pytest.fixture
def installs(tmp_path):
    """Runs the script, and gives all that has been installed so far."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "constraints.txt", "agents.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    python = tmp_path / ".venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(PYTHON)
    python.chmod(0o755)

    def installs(*arguments, script="serve", **variables):
        command = [sys.executable, f"scripts/{script}", *arguments]
        subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True)
        *asked, last = (tmp_path / "asked").read_text().splitlines()
        assert f"-m bridge {script}" in last
        return [line.split()[-1] for line in asked if "--editable" in line]

    return installs


@pytest.mark.parametrize(
    ("arguments", "variables", "files", "project"),
    [
        ([], {}, {}, ".[documents,local]"),
        ([], {}, {".env": "OPENAI_API_KEY=\n# ANTHROPIC_API_KEY=k"}, ".[documents,local]"),
        ([], {}, {".env": "OPENAI_API_KEY=k"}, ".[documents]"),
        ([], {"ANTHROPIC_API_KEY": "k"}, {}, ".[documents]"),
        ([], {"BRIDGE_MODEL": "ollama/qwen3"}, {}, ".[documents]"),
        (["--model", "ollama/auto"], {}, {}, ".[documents]"),
        (["--model=embedded"], {"OPENAI_API_KEY": "k"}, {}, ".[documents,local]"),
        (["--config", "own.yaml"], {}, {"own.yaml": OWN_MODEL % "ollama/qwen3"}, ".[documents]"),
        (["--config", "own.yaml"], {}, {"own.yaml": OWN_MODEL % "embedded"}, ".[documents,local]"),
        (["--help"], {}, {}, ".[documents]"),
    ],
)
def test_a_first_run_installs_once(installs, tmp_path, arguments, variables, files, project):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert installs(*arguments, **variables) == [project]


def test_a_later_run_adds_the_embedded_model_only_if_the_bridge_lacks_it(installs, tmp_path):
    assert installs("--model", "ollama/qwen3") == installs() == [".[documents]"]
    (tmp_path / "lacks-local").touch()
    assert installs() == installs() == [".[documents]", ".[documents,local]"]


def test_ask_sets_up_as_serve_does(installs):
    config = str(ROOT / "examples/first-tool/agents.yaml")
    assert installs("--config", config, "helper", "Hi.", script="ask") == [".[documents,local]"]
