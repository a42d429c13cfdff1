"""The package, installed as users install it, far from the checkout."""

import shutil
import sys
import zipfile

import pytest
from fastmcp import Client
from fastmcp.client.transports import StdioTransport

from tests.real.programs import ROOT, environment, program, run
from tests.support.bridge import in_subprocess, write_config
from tests.support.models import Say


async def copy_of_the_work_tree(folder):
    """A repository, since a git URL gives only what is committed."""
    git = program("git")
    listed = await run(
        git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    for name in listed.out.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "All"]):
        await run(git, *step, cwd=folder)
    return folder


async def assert_serves(command, model, folder):
    folder.mkdir()
    model.script(Say("From the packaged agents."), Say("Over HTTP."))
    arguments = ["serve", "--stdio", "--model", "ollama/m"]
    env = environment(OLLAMA_HOST=model.url, PYTHONPATH="")
    stdio = StdioTransport(str(command), arguments, env=env, cwd=str(folder), keep_alive=False)
    async with Client(stdio) as client:
        result = await client.call_tool("assistant_send_message", {"message": "Hello"})
    assert result.content[0].text == "From the packaged agents."

    config = write_config(folder, {}, model.provider("messages"))
    async with in_subprocess(config, command=[command], env=env) as bridge:
        assert (await bridge.send()).text == "Over HTTP."
        assert "<html" in (await bridge.http.get("/")).text


async def wheel_and_venv(folder):
    """Gives the source, its wheel, and an empty environment's `pip` and `agent-bridge`."""
    source = await copy_of_the_work_tree(folder / "source")
    await run(sys.executable, "-m", "venv", "--upgrade-deps", folder / "venv")
    pip, command = folder / "venv/bin/pip", folder / "venv/bin/agent-bridge"
    await run(pip, "wheel", "--no-deps", "--wheel-dir", folder, source)
    [wheel] = folder.glob("*.whl")
    return source, wheel, pip, command


@pytest.mark.timeout(600)
async def test_an_unconstrained_wheel_serves_a_turn(model, tmp_path):
    """With the newest versions that pyproject.toml allows, which is what users get."""
    _, wheel, pip, command = await wheel_and_venv(tmp_path)
    print((await run(pip, "install", "--no-compile", wheel)).out.splitlines()[-1])  # the versions
    await assert_serves(command, model, tmp_path / "served")


@pytest.mark.timeout(600)
async def test_a_wheel_and_a_git_url_each_serve_a_turn(model, tmp_path):
    """One environment serves both, because its dependencies take most of the time."""
    source, wheel, pip, command = await wheel_and_venv(tmp_path)
    with zipfile.ZipFile(wheel) as packed:
        assert "bridge/api/page/page.css" in packed.namelist()
    await run(pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel)
    await assert_serves(command, model, tmp_path / "from-wheel")

    await run(pip, "uninstall", "--yes", "mcp-agent-bridge")
    assert not command.exists()
    await run(pip, "install", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    await assert_serves(command, model, tmp_path / "from-git")
