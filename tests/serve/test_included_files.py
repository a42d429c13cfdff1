"""A desktop client's config and a folder of sub-agents, served as they are."""

import json

from tests.support.reloads import edit, reloads
from tests.support.tool_calls import use
from tests.support.tool_server import command
from tests.support.waiting import until

CONFIG = {"include": ["claude_desktop_config.json", ".claude/agents/*.md"], "agents": {}}
AGENT = """---
name: assistant
description: Use when: counting.
tools: Read, mcp__one__count, mcp__two, mcp__three__about
disallowedTools: mcp__two__crash
model: sonnet
---
Count with care.
"""


async def test_they_work_unchanged(start, model):
    servers = {
        "one": command(),
        "two": command(),
        "three": command(env={"WORD": "tea"}),
        "unused": {"command": "not-installed", "env": {"KEY": "${NOT_SET}"}},
    }
    files = {
        "claude_desktop_config.json": json.dumps({"mcpServers": servers, "preferences": {}}),
        ".claude/agents/assistant.md": AGENT,
        ".claude/agents/poet.md": "---\nname: poet\ndescription: Rhymes.\n---\nRhyme.",
    }
    bridge = await start(CONFIG, files=files)
    assert "Use when: counting." in (await bridge.tools())["assistant_send_message"]["description"]
    assert await use(bridge, model, "one__count") == ("count 1", False)
    assert await use(bridge, model, "two__echo", {"text": "hi"}) == ("hi", False)
    assert json.loads((await use(bridge, model, "three__about")).text)["env"]["WORD"] == "tea"
    first = model.requests[0]
    assert first.text.startswith("Count with care.")
    assert not {"one__echo", "two__crash"} & set(first.tools)
    await bridge.send(agent="poet")
    assert model.requests[-1].text.startswith("Rhyme.") and not model.requests[-1].tools


async def test_files_that_come_change_and_go_are_reloaded(spawn):
    config = {"include": ["teams/**/*.yaml"], "server": {"drain_delay": 0}}
    bridge = await spawn(config, files={"teams/deep/keep.txt": ""})

    async def serves(*agents):
        async def are_listed():
            names = {name for name in await bridge.tools() if name.endswith("_send_message")}
            return names == {f"{each}_send_message" for each in ("assistant", *agents)}

        await until(are_listed, 60)

    edit(bridge, {"teams/deep/a.yaml": "agents: {a: {modle: x}}"})
    await until(lambda: reloads(bridge, "error"), 60)
    assert "a.yaml:1: agents.a.modle" in bridge.log()
    edit(bridge, {"teams/deep/a.yaml": "agents: {a: {}}"})
    await serves("a")
    edit(bridge, {"teams/deep/a.yaml": None})
    await serves()
