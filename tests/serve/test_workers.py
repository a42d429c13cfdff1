"""A worker's successor serves what the others serve, and metrics never cost a worker its life."""

import sys

from tests.support.bridge import in_subprocess, write_config
from tests.support.models import Fail
from tests.support.reloads import all_serve, edit, reload, replace_workers, result_of, workers_of
from tests.support.waiting import until

AGENT = {"instructions_file": "prompt.md", "skills": "skills", "functions": ["tools.py:look"]}
LOOK = "import os, kit.words\ndef look(): return f\"{kit.words.WORD} {os.getenv('EXTRA')}\""


def version(word):
    return {
        "prompt.md": f"Prompt {word}.",
        "skills/knots/SKILL.md": f"---\nname: knots\ndescription: Skill {word}.\n---\nBody.\n",
        "kit/words.py": f"WORD = {word!r}",
        "tools.py": LOOK,
    }


async def test_a_successor_serves_what_was_last_loaded(spawn, model):
    config = {"agents": {"assistant": AGENT}, "server": {"reload": False}}
    bridge = await spawn(config, "--workers", "2", files={**version("one"), ".env": "EXTRA=1"})
    await all_serve(bridge)
    await reload(bridge, {**version("two"), ".env": ""}, workers=2)

    edit(bridge, {**version("three"), ".env": "EXTRA=3"})
    await replace_workers(bridge)

    assert await result_of(bridge, model, "look") == "two None"
    assert "Prompt two." in model.requests[-1].text and "Skill two." in model.requests[-1].text
    await reload(bridge, {}, workers=2)
    assert await result_of(bridge, model, "look") == "three 3"


async def test_a_successor_starts_from_broken_files_and_follows_their_repair(spawn, model):
    config = {"agents": {"assistant": AGENT}, "name": "${file:name.txt}"}
    files = {**version("one"), "name.txt": "read-from-a-secret-file"}
    bridge = await spawn(config, "--workers", "2", files=files)
    await all_serve(bridge)
    good = bridge.config.read_text()

    edit(bridge, {**dict.fromkeys(files), "agents.yaml": "agents: ["})
    await replace_workers(bridge)

    assert await result_of(bridge, model, "look") == "one None"
    model.script(Fail(400, "about read-from-a-secret-file"))
    assert "about [secret]" in (await bridge.send()).text

    async def is_repaired():
        return await result_of(bridge, model, "look") == "two None"

    edit(bridge, {**files, **version("two"), "agents.yaml": good})
    await until(is_repaired)


async def test_workers_serve_when_their_metrics_get_no_room(running, model, tmp_path):
    config = write_config(tmp_path, {}, model.provider())
    small_files = ("sh", "-c", 'ulimit -f 32; exec "$@"', "sh", sys.executable, "-m", "bridge")
    serving = in_subprocess(config, "--workers", "2", command=small_files)
    bridge = await running.enter_async_context(serving)
    first = workers_of(bridge)

    assert (await bridge.send()).text == "ok"

    assert (await bridge.http.get("/metrics")).status_code == 200
    await until(lambda: "/metrics lacks series" in bridge.log())
    assert workers_of(bridge) == first
