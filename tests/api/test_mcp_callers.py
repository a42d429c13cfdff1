"""What an MCP caller is shown and given, as seen on the wire alone."""

import os

import pytest

from tests.support.bridge import ERAS, Answer, messages_of
from tests.support.long_turns import ADA, AUTH, TOOLS, Held, gated, paid, resume
from tests.support.models import Call
from tests.support.tasks import new_task, next_state, task_rpc

# As if a release of FastMCP kept the request somewhere else.
LOSES_THE_REQUEST = """
from fastmcp.server import dependencies


def get_http_request():
    raise RuntimeError("No active HTTP request found.")


dependencies.get_http_request = get_http_request
"""


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("path", ["/mcp", "/agents/assistant/mcp"])
async def test_resume_is_callable_and_not_listed(start, model, tmp_path, era, path):
    bridge = await start(gated(), files=TOOLS)
    model.script(Call("pay", {"to": "Ada"}), "paid")
    paused = await bridge.send(era=era)

    assert "resume" not in await bridge.tools(era=era, path=path)
    assert "resume" not in (await bridge.call("misspelt", era=era, path=path)).text
    assert (await resume(bridge, paused, era=era, path=path)).text == "paid"
    assert paid(tmp_path) == [["Ada", 1]]


async def test_resume_does_not_exist_where_nothing_needs_approval(start):
    assert (await (await start()).call("resume")).error["code"] == "not_found"


async def test_a_request_of_unknown_origin_is_refused(spawn, model, tmp_path):
    paths = [str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    bridge = await spawn(
        {"auth": AUTH, "server": {"drain_delay": 0}},
        files={"site/sitecustomize.py": LOSES_THE_REQUEST},
        env={"PYTHONPATH": os.pathsep.join(paths)},
    )
    # With a parameter that is unknown, a call goes through FastMCP in every revision.
    send = {"name": "assistant_send_message", "arguments": {"message": "hi"}, "unknown": 1}
    requests = {"tools/call": send, "tools/list": {}, "prompts/list": {}}

    for era in ERAS:
        for method, params in requests.items():
            reply = messages_of(await bridge.rpc(method, params, era=era, key=ADA))[-1]
            assert "cannot tell who sent" in str(reply.get("error")), reply
    polled = await task_rpc(bridge, "tasks/get", {"taskId": "any"}, key=ADA)
    assert "cannot tell who sent" in polled["message"]
    assert not model.requests


@pytest.mark.parametrize(
    ("key", "server", "code"),
    [
        ({"rate": "1/hour"}, {}, "rate_limited"),
        ({"max_concurrent": 1}, {}, "rate_limited"),
        ({}, {"max_concurrent": 1, "max_queue": 0}, "overloaded"),
    ],
)
async def test_a_call_that_is_turned_away_gets_no_task(start, model, key, server, code):
    auth = {"keys": {"ada": {"key": ADA, **key}}}
    bridge = await start({"auth": auth, "server": {"max_wait": 60, **server}})
    model.script(held := Held())
    first = await new_task(bridge, key=ADA)

    refused = await new_task(bridge, key=ADA)
    held.release()

    assert "taskId" not in refused and Answer(refused).error["code"] == code
    assert Answer((await next_state(bridge, first, key=ADA))["result"]).text == "at last"


async def test_a_call_that_must_queue_gets_its_task_at_once(start, model):
    bridge = await start({"server": {"max_wait": 60, "max_concurrent": 1}})
    model.script(held := Held())
    await new_task(bridge)

    queued = await new_task(bridge)
    state = await task_rpc(bridge, "tasks/get", {"taskId": queued["taskId"]})
    held.release()

    assert "waiting for a free slot" in state["statusMessage"]
    assert Answer((await next_state(bridge, queued))["result"]).text == "ok"
