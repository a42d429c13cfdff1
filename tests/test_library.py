"""`Bridge` in a Python program, and mounted in someone's own application."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
from contextlib import aclosing, asynccontextmanager

import httpx2
import prometheus_client
import pytest
import uvicorn
from fastapi import FastAPI
from fastmcp import Client
from starlette.applications import Starlette
from starlette.routing import Mount

from bridge import Bridge, BridgeError, ConfigError, Event, Result
from tests.support.bridge import write_config
from tests.support.models import Call, Fail, Hang
from tests.support.waiting import until


@pytest.fixture
def config(model):
    def config(assistant=None, **more):
        lab = {"providers": {"lab": model.provider()}, "default_model": "lab/m"}
        return {**lab, "agents": {"assistant": assistant or {}}, **more}

    return config


@asynccontextmanager
async def served(app, **options):
    settings = uvicorn.Config(app, port=0, log_config=None, ws="none", **options)
    server = uvicorn.Server(settings)
    serving = asyncio.create_task(server.serve())
    await until(lambda: server.started)
    url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    try:
        async with httpx2.AsyncClient(base_url=url, trust_env=False) as http:
            yield url, http
    finally:
        server.should_exit = True
        await serving


async def test_a_reply_is_typed(model, tmp_path):
    model.script("Hello, Ada.", '{"n": 1}')
    async with Bridge(str(write_config(tmp_path, None, model.provider()))) as bridge:
        reply = await bridge.send("assistant", "Hi", history=[{"role": "user", "content": "Ada"}])
        data = await bridge.send("assistant", "Count", response_schema={"type": "object"})

    assert isinstance(reply, Result) and "Ada" in model.requests[0].text
    assert (reply.text, reply.output, reply.stop_reason) == ("Hello, Ada.", None, "end")
    assert (reply.usage.input_tokens, reply.warnings, data.output) == (11, [], {"n": 1})


async def test_a_stream_gives_typed_events_and_then_any_error(model, config):
    model.script("Hello there", Fail(400))
    async with Bridge(config()) as bridge:
        events = [event async for event in bridge.stream("assistant", "Hi")]
        failed = []
        with pytest.raises(BridgeError) as raised:
            async for event in bridge.stream("assistant", "Hi"):
                failed.append(event.type)

    assert all(isinstance(each, Event) and each.agent == "assistant" for each in events)
    assert "".join(each.text for each in events if each.type == "text_delta") == "Hello there"
    assert (events[0].type, events[-1].result.turn_id) == ("turn_started", events[0].turn_id)
    assert (raised.value.code, failed[-1]) == ("upstream_error", "turn_failed")


async def test_closing_a_stream_cancels_its_turn(model, config):
    model.script(Hang())
    async with Bridge(config()) as bridge:
        async with aclosing(bridge.stream("assistant", "Hi")) as events:
            await anext(events)
            await until(lambda: model.active)
        await until(lambda: not model.active)


@pytest.mark.parametrize(
    ("agent", "arguments", "code"),
    [("nobody", {}, "not_found"), ("assistant", {"histroy": [1]}, "invalid_request")],
)
async def test_a_failure_has_the_code_of_the_routes(config, agent, arguments, code):
    async with Bridge(config()) as bridge:
        with pytest.raises(BridgeError) as raised:
            await bridge.send(agent, "Hi", **arguments)
    assert raised.value.code == code


async def test_objects_serve_as_functions_and_hooks_on_the_programs_own_loop(model, config):
    paid, loop = [], asyncio.get_running_loop()

    async def pay(amount: int) -> str:
        paid.append((amount, asyncio.get_running_loop()))
        return "paid"

    class Polite:
        def before_step(self, view):
            return "Be polite."

    model.script(Call("pay", {"amount": 5}), "Done.")
    agent = {"functions": [pay], "hooks": [Polite], "approve": ["pay"]}
    async with Bridge(config(agent)) as bridge, Bridge(config(agent)) as other:
        waiting = await bridge.send("assistant", "Pay")
        assert [(each.name, each.input) for each in waiting.calls] == [("pay", {"amount": 5})]
        with pytest.raises(BridgeError, match="another secret"):
            await other.resume(waiting.resume_token, approve=True)
        reply = await bridge.resume(waiting.resume_token, approve=True)

    assert (reply.text, paid) == ("Done.", [(5, loop)])
    assert "Be polite." in model.requests[0].text


async def test_it_leaves_the_process_alone(model, tmp_path):
    def process():
        root, own = logging.getLogger(), logging.getLogger("bridge")
        handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
        metrics = {each.name for each in prometheus_client.REGISTRY.collect()}
        return dict(os.environ), sys.path[:], root.handlers[:], own.level, handlers, metrics

    files = {".env": "ONLY_IN_THE_FILE=1", "tools.py": "def nothing(): pass"}
    agents = {"assistant": {"functions": ["tools.py:nothing"]}}
    path, before = write_config(tmp_path, {"agents": agents}, model.provider(), files), process()
    async with Bridge(path) as bridge:
        await bridge.send("assistant", "Hi")
        assert process() == before


def test_importing_the_package_imports_nothing_else():
    code = "import sys, bridge; sys.exit('pydantic' in sys.modules or 'bridge.core' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_a_mistake_or_a_closed_bridge_says_what_to_do(config):
    with pytest.raises(ConfigError, match=r"agents\.assistant\.instruction: .* instructions\?"):
        Bridge(config({"instruction": "Hi"}))
    with pytest.raises(BridgeError, match="async with"):
        await Bridge(config()).send("assistant", "Hi")


@pytest.mark.parametrize("host", [Starlette, FastAPI])
async def test_every_route_works_under_a_prefix(config, host):
    bridge = Bridge(config(auth={"keys": {"ada": {"key": "a-long-enough-key-for-ada"}}}))

    @asynccontextmanager
    async def lifespan(app):
        async with bridge:
            yield

    key = {"Authorization": "Bearer a-long-enough-key-for-ada"}
    app = host(routes=[Mount("/our/ai", bridge.asgi())], lifespan=lifespan)
    async with served(app) as (url, http):
        path, body = "/our/ai/v1/agents/assistant/messages", {"message": "Hi"}
        assert (await http.post(path, json=body)).status_code == 401
        assert (await http.post(path, json=body, headers=key)).json()["text"] == "ok"
        assert (await http.get(path, headers=key)).json()["error"]["code"] == "invalid_request"
        assert (await http.get("/our/ai/live")).json() == {"status": "alive"}
        assert "<html" in (await http.get("/our/ai/")).text
        listed = (await http.get("/our/ai/.well-known/mcp/server.json", headers=key)).json()
        remote = listed["servers"][0]["server"]["remotes"][0]["url"]
        assert remote == f"{url}/our/ai/agents/assistant/mcp"
        async with Client(remote, auth="a-long-enough-key-for-ada") as client:
            assert (await client.call_tool("send_message", body)).content[0].text == "ok"


async def test_by_itself_the_application_opens_the_bridge_and_serves_only_loopback(config):
    async with served(Bridge(config()).asgi()) as (_, http):
        assert (await http.get("/v1/agents")).status_code == 200
        afar = await http.get("/v1/agents", headers={"X-Forwarded-For": "203.0.113.7"})
        assert afar.status_code == 403 and "auth: none" in afar.text


async def test_a_mounted_bridge_that_was_not_entered_says_so(config):
    async with served(Starlette(routes=[Mount("/ai", Bridge(config()).asgi())])) as (_, http):
        refused = await http.get("/ai/v1/agents")
    assert refused.status_code == 503 and "lifespan" in refused.text


async def test_a_continuation_stands_for_the_history(model, tmp_path):
    agents = {"assistant": {"keep_session": True}}
    async with Bridge(write_config(tmp_path, {"agents": agents}, model.provider())) as bridge:
        first = await bridge.send("assistant", "A")
        await bridge.send("assistant", "B", continuation=first.continuation)
    assert model.requests[-1].text == "A\nok\nB"


def test_a_failed_turn_prints_nothing():
    code = (
        "import asyncio, contextlib, bridge\n"
        "async def main():\n"
        "    agents = {'a': {'type': 'python', 'function': lambda turn: 1 / 0}}\n"
        "    async with bridge.Bridge({'agents': agents}) as ours:\n"
        "        with contextlib.suppress(bridge.BridgeError):\n"
        "            print(await ours.send('a', 'Hi'))\n"
        "asyncio.run(main())\n"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
