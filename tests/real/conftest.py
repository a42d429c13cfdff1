import pytest

from tests.real.browser import Console, new_profile, standalone_chromium
from tests.real.llama import llama_server
from tests.real.release import released_bridge
from tests.support.bridge import write_config


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A real model: `await start(llama.config(api, agents={...}))`."""
    with llama_server(tmp_path_factory.mktemp("llama") / "server.log") as server:
        yield server


@pytest.fixture
def release(running, model, tmp_path):
    """Like `spawn`, but starts the released bridge. Its files are in `tmp_path / "release"`."""

    async def release(config=None, *arguments, api="chat", files=None, env=None):
        path = write_config(tmp_path / "release", config, model.provider(api), files)
        return await running.enter_async_context(released_bridge(path, *arguments, env=env))

    return release


@pytest.fixture(scope="session")
def shared_chromium(tmp_path_factory):
    with standalone_chromium(tmp_path_factory.mktemp("chromium")) as port_file:
        yield port_file


@pytest.fixture
async def visit(running, shared_chromium):
    """Opens a tab. No script error, policy violation or foreign request may happen in it."""
    tabs = []
    async with new_profile(shared_chromium) as context:

        async def visit(url):
            tabs.append((url.partition("#")[0], console := Console(await context.new_page())))
            await console.page.goto(url)
            return console

        yield visit
    for url, console in tabs:
        assert console.faults == []
        assert [each.url for each in console.requests if not each.url.startswith(url)] == []
