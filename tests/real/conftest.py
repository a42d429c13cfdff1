import pytest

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
