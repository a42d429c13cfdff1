"""The commands of the README, the reference and the examples, each block in a clone of its own."""

import shutil
import sys

import pytest
import yaml
from PIL import Image

from bridge.config import starter
from tests.real.programs import PATH, ROOT, installed, run
from tests.support.manual import blocks, commands_to_run

ANSWER = '{"accepted": true}'  # which also satisfies a reviewer
CASES = "- {name: answers, agent: assistant, message: Hello, expect: {contains: [accepted]}}"
BLOCKS = [
    each
    for each in blocks("sh")
    if any(word in str(commands_to_run(*each.values)) for word in ("agent-bridge", "ask ", "curl"))
]


@pytest.fixture
async def clone(tmp_path):
    folder = tmp_path / "clone"
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns(".env"))
    (folder / "agents.yaml").write_text(starter())
    (folder / "agents.test.yaml").write_text(CASES)
    (folder / ".venv").symlink_to(sys.prefix)
    (folder / "node_modules").symlink_to(installed("npm/node_modules"))
    for name in ("photo.jpg", "report.pdf"):
        Image.new("RGB", (8, 8)).save(folder / name)
    author = ("-c", "user.name=tests", "-c", "user.email=tests@example.com")
    await run("git", "init", cwd=folder)
    await run("git", *author, "commit", "--allow-empty", "-m", "Begin", cwd=folder)
    return folder


@pytest.mark.parametrize("block", BLOCKS)
async def test_commands_run(block, clone, start, model):
    model.respond = lambda request: ANSWER
    bridge = await start({"agents": yaml.safe_load(starter())["agents"]})
    script = "\n".join(commands_to_run(block)).replace("http://127.0.0.1:8080", bridge.url)
    script = script.replace("scripts/ask", "agent-bridge ask")  # without its installing

    await run(
        *("bash", "-e", "-o", "pipefail", "-c", script),
        cwd=clone,
        HOME=str(clone.parent),
        PATH=f"{clone}/.venv/bin:{PATH}",
        PYTHONPATH=str(ROOT),
        OLLAMA_HOST=model.url,
        OPENAI_BASE_URL=model.provider()["base_url"],
        OPENAI_API_KEY="for-the-manual",
        npm_config_offline="true",
        npm_config_update_notifier="false",
    )

    assert model.requests or not any(word in script for word in ("ask ", " test", "curl"))
