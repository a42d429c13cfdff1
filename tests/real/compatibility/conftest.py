import asyncio
import socket

import pytest

from tests.real.programs import program
from tests.support.long_turns import SECRET
from tests.support.waiting import until


@pytest.fixture
async def shared(tmp_path_factory):
    """The `server` settings of replicas that share a Redis."""
    folder = tmp_path_factory.mktemp("redis")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    options = "--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", "log"
    (log := folder / "log").touch()
    redis = await asyncio.create_subprocess_exec(program("redis-server"), *options, cwd=folder)
    try:
        await until(lambda: "Ready to accept" in log.read_text())
        yield {"redis_url": f"redis://127.0.0.1:{port}", "secret": SECRET, "drain_delay": 0}
    finally:
        redis.kill()
        await redis.wait()
