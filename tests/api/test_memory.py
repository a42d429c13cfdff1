"""However a turn ends, its request is freed at once, and not when the collector next runs."""

import asyncio
import gc

import pytest

from bridge.core.turn import Turn
from tests.support.apis import ROUTES
from tests.support.models import Fail, Hang, Reset
from tests.support.waiting import until


@pytest.fixture
def turns_in_memory():
    gc.collect()
    gc.disable()
    yield lambda: sum(
        type(each) is Turn and "marker" in each.message.text for each in gc.get_objects()
    )
    gc.enable()


@pytest.mark.parametrize("route", ["mcp", "mcp-legacy", "rest", "rest-stream"])
async def test_no_ending_keeps_the_request(start, model, turns_in_memory, route):
    agents = {"assistant": {}, "hasty": {"limits": {"timeout": 0.1}}}
    bridge, ask = await start({"agents": agents}), ROUTES[route]
    model.script(Reset(), "ok", Fail(400))
    model.respond = lambda request: Hang()

    assert (await ask(bridge, "marker")).text == "ok"
    assert (await ask(bridge, "marker")).code == "upstream_error"
    assert (await ask(bridge, "marker", "hasty")).code == "timeout"
    abandoned = asyncio.create_task(ask(bridge, "marker abandoned"))
    await until(lambda: "abandoned" in model.requests[-1].text)
    assert turns_in_memory() == 1
    abandoned.cancel()

    await until(lambda: turns_in_memory() == 0, 5)


async def test_what_the_sdk_keeps_of_abandoned_requests_is_collected(
    start, model, turns_in_memory, monkeypatch
):
    monkeypatch.setattr("bridge.serve.bodies.MAX_ABANDONED_BYTES", 1_000_000)
    bridge = await start()
    model.script(Hang())
    abandoned = asyncio.create_task(bridge.send("x" * 1_000_000))
    await until(lambda: model.requests)
    collections = gc.get_stats()[2]["collections"]

    abandoned.cancel()

    await until(lambda: gc.get_stats()[2]["collections"] > collections, 5)
