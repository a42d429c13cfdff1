"""A reload is all or nothing, and nothing holds up the next one."""

import asyncio

from tests.support.reloads import edit, reload, reloads, result_of
from tests.support.waiting import until

ON_SIGNAL = {"reload": False, "drain_delay": 0}
AGENTS = {"assistant": {"functions": ["tools.py:look"]}}
LOOK = """
import importlib, os
AT_IMPORT = os.environ["WORD"]
def look():
    import helper
    assert importlib.import_module("helper") is helper
    helper.calls += 1
    return f"{AT_IMPORT} {os.environ['WORD']} {os.getenv('EXTRA')} {helper.calls}"
"""
FILES = {"tools.py": LOOK, "helper.py": "calls = 0", ".env": "WORD=old"}
HANGS = "import pathlib, threading\npathlib.Path('hanging').touch()\nthreading.Event().wait()"


async def test_a_refused_reload_leaves_variables_and_modules_alone(spawn, model):
    bridge = await spawn({"agents": AGENTS, "server": ON_SIGNAL}, files=FILES)
    good = bridge.config.read_text()
    assert await result_of(bridge, model, "look") == "old old None 1"

    bad = good.replace("tools.py:look", "tools.py:absent")
    await reload(bridge, {".env": "WORD=new\nEXTRA=1", "agents.yaml": bad}, "error")
    assert await result_of(bridge, model, "look") == "old old None 2"

    meddles = "import os\nos.environ['EXTRA'] = '2'\nraise KeyboardInterrupt"
    await reload(bridge, {"agents.yaml": good, "tools.py": meddles}, "error")
    assert await result_of(bridge, model, "look") == "old old None 3"

    await reload(bridge, {"tools.py": LOOK})
    assert await result_of(bridge, model, "look") == "new new 1 1"


async def test_a_variable_deleted_from_dotenv_is_gone(spawn, model):
    files = {**FILES, ".env": "WORD=file\nEXTRA=1"}
    config = {"agents": AGENTS, "server": ON_SIGNAL}
    bridge = await spawn(config, files=files, env={"WORD": "shell"})
    assert await result_of(bridge, model, "look") == "shell shell 1 1"

    await reload(bridge, {".env": ""})

    assert await result_of(bridge, model, "look") == "shell shell None 1"


async def test_an_import_that_hangs_gives_way_to_the_next_reload(spawn, model, tmp_path):
    config = {"agents": AGENTS, "auth": {"keys": {"a": {"key": "${KEY}"}}}}
    first, second = "first-8f3a1c97d2b6e054", "second-5b7e20c4a9d1f638"
    bridge = await spawn(config, files={**FILES, ".env": f"WORD=old\nKEY={first}"})
    edit(bridge, {"tools.py": HANGS})
    await until((tmp_path / "hanging").exists)

    edit(bridge, {"tools.py": LOOK, ".env": f"WORD=new\nKEY={second}"})

    await until(lambda: reloads(bridge, "ok"))
    assert (await bridge.rpc("tools/list", key=first)).status_code == 401
    assert await result_of(bridge, model, "look", key=second) == "new new None 1"


async def test_an_import_that_hangs_fails_its_reload_in_time(spawn, model):
    bridge = await spawn({"agents": AGENTS, "server": ON_SIGNAL}, files=FILES)

    await reload(bridge, {"tools.py": HANGS, ".env": "WORD=new"}, "error")

    await until(lambda: "tools.py was still loading after" in bridge.log())
    assert await result_of(bridge, model, "look") == "old old None 1"


async def test_sigterm_does_not_wait_for_an_import(spawn, tmp_path):
    bridge = await spawn({"agents": AGENTS, "server": {"drain_delay": 0}}, files=FILES)
    edit(bridge, {"tools.py": HANGS})
    await until((tmp_path / "hanging").exists)

    bridge.process.terminate()

    assert await asyncio.wait_for(bridge.process.wait(), 15) == 0


async def test_a_providers_limit_holds_across_reloads(spawn, model):
    bridge = await spawn({"providers": {"lab": {"max_concurrent": 1}}, "server": ON_SIGNAL})
    gate, at_once, turns = asyncio.Event(), [], []

    async def respond(request):
        at_once.append(model.active)
        await gate.wait()
        return "ok"

    async def all_run():
        return await bridge.metric("bridge_turns_in_flight") == len(turns)

    model.respond = respond
    for _ in range(5):
        turns.append(asyncio.create_task(bridge.send()))
        await until(all_run)
        await until(lambda: at_once)  # or the second turn might take the slot before the first
        await reload(bridge, {})
    turns.pop(1).cancel()  # one that leaves the queue takes no slot with it
    await until(all_run)
    gate.set()

    assert [(await turn).text for turn in turns] == ["ok"] * 4
    assert at_once == [1] * 4
