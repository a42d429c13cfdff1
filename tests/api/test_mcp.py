import asyncio
import json
import os
import sys

import pytest
from fastmcp import Client
from fastmcp.client.transports import StdioTransport

from bridge.api.mcp import progress
from tests.support.bridge import ERAS, LEGACY, messages_of, write_config
from tests.support.models import Call, Calls, Hang, Say
from tests.support.waiting import until

TWO = {
    "agents": {"assistant": {}, "writer": {"description": "Writes.", "tiers": {"light": "lab/s"}}}
}
TOOLS = {
    "tools.py": "print('loading')\ndef look() -> str:\n    print('noise')\n    return 'seen'\n"
}
WITH_TOOL = {"agents": {"assistant": {"functions": "tools.py:look"}}}
CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "assistant_send_message", "arguments": {"message": "hi"}},
}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_python_client_works_on_both_kinds_of_endpoint(start, mode):
    bridge = await start(TWO)

    async with bridge.client(mode=mode) as client:
        names = [tool.name for tool in await client.list_tools()]
        result = await client.call_tool("writer_send_message", {"message": "hi"})
    async with bridge.client("/agents/writer/mcp/", mode=mode) as client:
        own_names = [tool.name for tool in await client.list_tools()]
        by_bare_name = await client.call_tool("writer", {"message": "hi", "conversation_id": 7})
        prompts = [prompt.name for prompt in await client.list_prompts()]
        history = await client.get_prompt("writer_history")

    assert names == ["assistant_send_message", "writer_send_message", "get_health"]
    assert own_names == ["send_message", "get_health"]
    assert (result.content[0].text, result.structured_content) == ("ok", None)
    assert by_bare_name.meta["bridge/turn"]["conversation_id"] == "7"
    assert (prompts, history.messages) == (["writer_history"], [])


async def test_schemas_are_plain_and_list_only_what_applies(start):
    tools = await (await start({**TWO, "tool_name": "ask_{agent}"})).tools()

    text = json.dumps(tools)
    assert not any(word in text for word in ("anyOf", "$ref", '"default"', '"type": ['))
    assert "history" in tools["ask_writer"]["description"]
    assert "tier" in tools["ask_writer"]["inputSchema"]["properties"]
    assert "tier" not in tools["ask_assistant"]["inputSchema"]["properties"]
    assert tools["ask_assistant"]["annotations"]["readOnlyHint"] is True


async def test_an_agent_with_a_tool_that_may_write_is_not_read_only(start):
    tools = await (await start(WITH_TOOL, files=TOOLS)).tools()

    hints = tools["assistant_send_message"]["annotations"]
    assert (hints["readOnlyHint"], hints["destructiveHint"]) == (False, True)


async def test_an_answer_that_is_no_object_goes_under_result(start, model):
    model.script("[1, 2]")

    answer = await (await start()).send(response_schema={"type": "array"})

    assert (json.loads(answer.text), answer.structured) == ([1, 2], {"result": [1, 2]})


async def test_unknown_names_list_the_known_ones(start):
    bridge = await start(TWO)

    assert "assistant_send_message" in (await bridge.call("x" * 999, era=LEGACY)).text
    assert (await bridge.call("writer_send_message", path="/agents/assistant/mcp")).is_error
    response = await bridge.rpc("tools/list", path="/agents/writr/mcp")
    assert (response.status_code, "writer" in response.text) == (404, True)


@pytest.mark.parametrize("accept", ["application/json", "*/*"])
async def test_a_client_that_reads_no_streams_gets_json(start, accept):
    response = await (await start()).http.post("/mcp/", json=CALL, headers={"Accept": accept})

    assert response.json()["result"]["content"][0]["text"] == "ok"
    assert "mcp-session-id" not in response.headers


@pytest.mark.parametrize("era", ERAS)
async def test_half_an_emoji_costs_only_that_character(start, model, era):
    await (await start()).send("cut \ud83d, whole \U0001f642, text \\ud83d", era=era)

    assert model.requests[0].text.endswith("cut \ufffd, whole 🙂, text \\ud83d")


@pytest.mark.parametrize("era", ERAS)
async def test_progress_tells_each_step_and_logs_interim_text(start, model, era):
    bridge = await start(WITH_TOOL, files=TOOLS)
    model.script(Calls(Call("look"), text="Let me look."))
    meta = {"progressToken": 0, "io.modelcontextprotocol/logLevel": "info"}

    answer = await bridge.send(era=era, meta=meta, conversation_id="c1")

    sent = [each["params"] for each in answer.notifications]
    assert [(each["progress"], each["message"]) for each in sent if "progress" in each] == [
        (1, "assistant/agent_loop: step 1 (llm)"),
        (2, "look: started"),
        (3, "look: completed"),
        (4, "assistant/agent_loop: step 2 (llm)"),
    ]
    assert sent[0]["_meta"]["conversation_id"] == "c1"
    assert [each["data"]["msg"] for each in sent if "data" in each] == ["Let me look."]
    assert answer.text == "ok"


async def test_a_quiet_turn_still_reports_progress(start, model, monkeypatch):
    monkeypatch.setattr(progress, "HEARTBEAT_SECONDS", 0.02)
    model.script(Say("slow", pace=0.3))

    answer = await (await start()).send(meta={"progressToken": "t"})

    last = answer.notifications[-1]["params"]["message"]
    assert last == "assistant/agent_loop: step 1 (llm) (still working)"


async def test_200_callers_at_once_never_meet(start, model):
    bridge, everyone = await start(), asyncio.Barrier(200)

    async def echo(request):
        await everyone.wait()
        return request.text

    async def turn(n):
        history = [{"role": "user", "content": f"<{n}>"}]
        return (await bridge.send(f"[{n}]", history=history, era=ERAS[n % 2])).text.split()

    model.respond = echo
    said = await asyncio.gather(*map(turn, range(200)))

    assert said == [["Answer", "briefly.", f"<{n}>", f"[{n}]"] for n in range(200)]


async def test_200_callers_who_leave_leave_nothing_behind(start, model):
    bridge = await start()
    await bridge.send()
    tasks_before = len(asyncio.all_tasks())
    model.respond = lambda request: Hang()
    turns = [asyncio.create_task(bridge.send(era=ERAS[n % 2])) for n in range(200)]
    await until(lambda: model.active == 200)

    for turn in turns:
        turn.cancel()

    await until(lambda: model.active == 0 and len(asyncio.all_tasks()) <= tasks_before)
    assert await bridge.metric("bridge_turns_total", outcome="cancelled") == 200
    assert await bridge.metric("bridge_turns_in_flight") == 0


async def test_a_conversation_is_the_same_on_one_process_or_two(start, spawn, model):
    here, there = await start(WITH_TOOL, files=TOOLS), await spawn(WITH_TOOL, files=TOOLS)

    async def converse(*replicas):
        history = []
        model.requests.clear()
        for number, replica in enumerate(replicas):
            model.script(Call("look", id=f"c{number}"), f"answer {number}")
            answer = await replica.send(f"question {number}", history=history, transcript=True)
            history += answer.turn["messages"]
        return history, [request.body["messages"] for request in model.requests]

    assert await converse(here, there, here, there) == await converse(here, here, here, here)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_stdio_carries_the_protocol_alone(model, tmp_path, mode):
    config = write_config(tmp_path / "conf", WITH_TOOL, model.provider(), TOOLS)
    (tmp_path / ".env").write_text("FASTMCP_PORT=not a number\n")
    command = ["-m", "bridge", "serve", "--stdio", "--config", str(config)]
    log = tmp_path / "stderr"
    transport = StdioTransport(
        sys.executable, command, {"PATH": os.defpath}, str(tmp_path), keep_alive=False, log_file=log
    )
    model.script(Call("look"), "I saw it")

    async with Client(transport, mode=mode) as client:
        result = await client.call_tool("assistant_send_message", {"message": "hi"})

    assert result.content[0].text == "I saw it"
    assert {"loading", "noise"} <= set(log.read_text().split())


async def test_generate_is_listed_only_where_it_is_on(start, model):
    bridge = await start({"agents": {"assistant": {}, "raw": {"generate": True}}})

    assert "generate" not in await bridge.tools(path="/agents/assistant/mcp")
    assert (await bridge.call("generate", {"agent": "raw", "prompt": "hi"})).text == "ok"
    refused = await bridge.call("generate", {"agent": "assistant", "prompt": "hi"})
    assert refused.error["code"] == "not_found"
    response = await bridge.rpc("prompts/get", {"name": "nobody_history"})
    assert "error" in messages_of(response)[-1]
