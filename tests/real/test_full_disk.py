"""Workers on a temporary folder that really fills: a small tmpfs, in a namespace of their own."""

import sys

from tests.support.bridge import in_subprocess, write_config
from tests.support.reloads import all_serve, result_of, workers_of

MOUNT = 'mount -t tmpfs -o size=2m tmpfs "$TMPDIR" && exec "$@"'
TOOLS = """
import os, pathlib
FILLER = pathlib.Path(os.environ["TMPDIR"], "filler")
def fill(): FILLER.write_bytes(bytes(2**22))
def empty(): FILLER.unlink()
"""


async def test_a_full_temporary_folder_kills_no_worker(running, model, tmp_path):
    # So many that their series outgrow the room that was set aside.
    agents = {f"agent{n}": {} for n in range(40)}
    agents["assistant"] = {"functions": ["tools.py:fill", "tools.py:empty"]}
    config = write_config(tmp_path, {"agents": agents}, model.provider(), {"tools.py": TOOLS})
    (tmp_path / "small").mkdir()
    command = ("unshare", "-rm", "sh", "-c", MOUNT, "sh", sys.executable, "-m", "bridge")
    env = {"TMPDIR": str(tmp_path / "small")}
    serving = in_subprocess(config, "--workers", "2", env=env, command=command)
    bridge = await running.enter_async_context(serving)
    await all_serve(bridge)
    first = workers_of(bridge)

    assert "No space left" in await result_of(bridge, model, "fill")
    for agent in agents:
        assert (await bridge.send(agent=agent)).text == "ok"
    assert await bridge.metric("bridge_turns_total", outcome="ok") == len(agents) + 1
    assert "/metrics lacks series" in bridge.log()

    await result_of(bridge, model, "empty")
    await bridge.send(agent="agent39")
    assert await bridge.metric("bridge_model_request_duration_seconds_sum", agent="agent39") > 0
    assert workers_of(bridge) == first
