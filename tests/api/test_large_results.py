"""The Python SDK refuses a server-sent event past 1 MiB, and takes JSON of any size."""

import asyncio

import pytest

from tests.drills.load import request
from tests.support.bridge import messages_of
from tests.support.waiting import until
from tests.telemetry.test_causes import picture

TOOL = "assistant_send_message"
PHOTO = picture(520)  # 811 kB
each_era = pytest.mark.parametrize("mode", ["auto", "legacy"])


@each_era
async def test_a_transcript_with_the_callers_photo_arrives_whole(start, mode):
    async with (await start()).client(mode=mode) as client:
        arguments = {"message": "hi", "images": [PHOTO], "transcript": True}
        result = await client.call_tool(TOOL, arguments)

    assert result.content[0].text == "ok"
    assert result.meta["bridge/turn"]["messages"][0]["images"] == [PHOTO]


@each_era
async def test_so_does_one_that_was_pending(start, model, mode):
    bridge, gate = await start({"server": {"max_wait": 0.5}}), asyncio.Event()

    async def respond(_):
        await gate.wait()
        return "ok"

    model.respond = respond
    pending = await bridge.send(images=[PHOTO], transcript=True)
    gate.set()
    await until(lambda: bridge.metric("bridge_turns_total", outcome="ok"))
    async with bridge.client(mode=mode) as client:
        result = await client.call_tool("get_reply", {"handle": pending.turn["handle"]})

    assert result.meta["bridge/turn"]["messages"][0]["images"] == [PHOTO]


@each_era
async def test_images_give_way_where_the_result_could_not_arrive_otherwise(start, model, mode):
    bridge = await start()
    model.script("x" * 300_000)
    async with bridge.client(mode=mode) as client:
        arguments = {"message": "hi", "images": [picture(400)], "transcript": True}
        result = await client.call_tool(TOOL, arguments)

    fields = result.meta["bridge/turn"]
    assert result.content[0].text == "x" * 300_000
    assert "image was left out" in fields["messages"][0]["content"]
    assert "1 MiB" in fields["warnings"][-1]


@pytest.mark.parametrize("route", ["mcp", "mcp-legacy"])
async def test_other_clients_get_both_progress_and_the_photo(start, route):
    path, headers, body = request(route, "assistant", "hi", images=[PHOTO], transcript=True)
    response = await (await start()).http.post(
        path, json=body, headers={**headers, "User-Agent": "node"}
    )

    first, *_, last = messages_of(response)
    assert first["method"] == "notifications/progress"
    assert last["result"]["_meta"]["bridge/turn"]["messages"][0]["images"] == [PHOTO]


@each_era
async def test_a_photo_in_the_history_costs_no_progress(start, mode):
    heard = []

    async def hear(progress, total, message):
        heard.append(message)

    history = [{"role": "user", "content": "look", "images": [PHOTO]}]
    async with (await start()).client(mode=mode, progress_handler=hear) as client:
        await client.call_tool(TOOL, {"message": "hi", "history": history, "transcript": True})

    assert heard == ["assistant/agent_loop: step 1 (llm)"]
