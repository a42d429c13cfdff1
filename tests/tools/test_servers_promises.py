"""A tool server's failure repeats no call, and shows one caller nothing of another's."""

import pytest

from tests.support.tool_calls import use
from tests.support.waiting import until


@pytest.mark.parametrize("status", [400, 404])
@pytest.mark.parametrize("message", ["the training session has no room", "Session not found"])
async def test_a_call_that_ran_and_failed_is_not_sent_again(site, serve, model, status, message):
    server = await site()
    server.failure = status, message
    told = await use(await serve(server.settings()), model, "lab__count")
    assert server.calls == ["count"]
    assert told.is_error and message in told.text and "may or may not have run" in told.text


async def test_health_has_no_words_of_a_session_that_served_a_turn(site, serve, model):
    server = await site()
    bridge = await serve(server.settings())
    await use(bridge, model, "lab__echo", {"text": "my diagnosis"})
    server.list_failure = "stuck on: my diagnosis"
    await use(bridge, model, "lab__grow")

    async def failing():
        health = str(await bridge.health())
        return ("diagnosis" in health or "stopped listing" in health) and health

    assert "diagnosis" not in await until(failing)
