import asyncio
import json
import socket
from contextlib import suppress

import pytest

from tests.support.apis import ROUTES, bearer
from tests.support.models import Hang
from tests.support.waiting import until

MESSAGES = "/v1/agents/assistant/messages"


@pytest.fixture
def gate(model):
    """The model answers once this is set."""
    gate = asyncio.Event()

    async def respond(request):
        await gate.wait()
        return "ok"

    model.respond = respond
    return gate


@pytest.fixture
async def connect(running):
    async def connect(bridge, data):
        raw = socket.socket()
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        raw.connect(("127.0.0.1", int(bridge.url.rpartition(":")[2])))
        reader, writer = await asyncio.open_connection(sock=raw)
        running.callback(writer.close)
        writer.write(data)
        return reader, writer

    return connect


async def queued(bridge, count):
    return await bridge.metric("bridge_turns_queued") == count


async def test_turns_queue_and_then_are_turned_away(start, model, gate):
    bridge = await start({"server": {"max_concurrent": 1, "max_queue": 2}})
    turns = []
    for number in range(3):
        turns.append(asyncio.create_task(bridge.send(str(number))))
        await until(lambda: model.requests and queued(bridge, len(turns) - 1))

    refused = await bridge.http.post(MESSAGES, json={"message": "hi"})

    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert (await bridge.send()).error["retry_after"] == 1
    assert await bridge.answers("/live") and await bridge.answers("/ready")
    turns.pop(1).cancel()
    await until(lambda: queued(bridge, 1))
    gate.set()
    assert [(await turn).text for turn in turns] == ["ok", "ok"]
    assert [request.text[-1] for request in model.requests] == ["0", "2"]


async def test_an_agent_at_its_limit_holds_up_no_other(start, model):
    bridge = await start({"agents": {"assistant": {"limits": {"max_concurrent": 1}}, "other": {}}})
    model.script(Hang())
    first = asyncio.create_task(bridge.send())
    await until(lambda: model.requests)
    second = asyncio.create_task(bridge.send())
    await until(lambda: queued(bridge, 1))

    assert (await bridge.send(agent="other")).text == "ok"
    first.cancel()
    assert (await second).text == "ok"


async def test_each_key_has_its_own_rate_and_concurrency(start, model, gate):
    keys = {"a": {"key": "key-a", "max_concurrent": 1}, "b": {"key": "key-b", "rate": "1/hour"}}
    bridge = await start({"auth": {"keys": keys}})
    turns = [asyncio.create_task(bridge.send(key=key)) for key in ("key-a", "key-b")]
    await until(lambda: model.active == 2)

    assert (await bridge.send(key="key-a")).error["code"] == "rate_limited"
    gate.set()
    await asyncio.gather(*turns)
    assert (await bridge.send(key="key-a")).text == "ok"
    limited = await bridge.http.post(MESSAGES, json={"message": "hi"}, headers=bearer("key-b"))
    assert (limited.status_code, int(limited.headers["Retry-After"]) > 3000) == (429, True)


@pytest.mark.parametrize("path", ["/mcp", MESSAGES])
async def test_a_large_body_is_refused_chunked_or_not(start, path):
    bridge = await start({"server": {"max_request_bytes": 10_000}})

    async def chunks():
        for _ in range(50):
            yield b" " * 1000

    for content in (b" " * 2_000_000, chunks()):
        response = await bridge.http.post(path, content=content)
        assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


async def test_a_body_past_the_sdks_own_limit_is_taken(start, model):
    assert (await (await start()).send("x" * 5_000_000)).text == "ok"


async def test_a_small_body_that_would_be_huge_in_memory_is_refused(start):
    response = await (await start()).http.post(MESSAGES, content=b"[" + b"[]," * 600_000 + b"0]")

    assert response.status_code == 413


async def test_bytes_in_flight_are_bounded(start, model, gate):
    bridge = await start({"server": {"max_request_bytes": 150_000, "max_buffered_bytes": 150_000}})
    large = {"message": "x" * 100_000}
    first = asyncio.create_task(bridge.http.post(MESSAGES, json=large))
    await until(lambda: model.requests)

    assert (await bridge.http.post(MESSAGES, json=large)).status_code == 503
    gate.set()
    assert (await first).is_success
    assert (await bridge.http.post(MESSAGES, json=large)).is_success


@pytest.mark.parametrize("escaped", [True, False])
async def test_text_beyond_ascii_counts_twice_but_always_fits_alone(start, model, gate, escaped):
    bridge = await start({"server": {"max_request_bytes": 150_000, "max_buffered_bytes": 150_000}})
    wide = json.dumps({"message": "x" * 100_000 + "🙂"}, ensure_ascii=escaped)
    first = asyncio.create_task(bridge.http.post(MESSAGES, content=wide))
    await until(lambda: model.requests)

    assert (await bridge.http.post(MESSAGES, json={"message": "hi"})).status_code == 503
    gate.set()
    assert (await first).is_success
    assert (await bridge.http.post(MESSAGES, content=wide)).is_success


async def everything(reader):
    with suppress(ConnectionError):
        return await reader.read()
    return b""


@pytest.mark.parametrize("data", [b"", b"\r\n", b"POST /mcp HTTP/1.1\r\nHost: loc"])
async def test_a_caller_who_stalls_in_the_head_is_dropped(start, connect, data):
    reader, _ = await connect(await start({"server": {"read_timeout": 0.1}}), data)

    assert await everything(reader) == b""


async def test_an_endless_head_is_dropped(start, connect):
    reader, _ = await connect(await start(), b"GET /live HTTP/1.1\r\nX: " + b"x" * 1_000_000)

    assert await everything(reader) == b""


async def test_a_caller_who_stalls_in_the_body_is_told(start, connect):
    head = b"POST /mcp HTTP/1.1\r\nContent-Length: 100\r\n\r\n{"
    reader, _ = await connect(await start({"server": {"read_timeout": 0.5}}), head)

    assert b"too slowly" in await reader.readuntil(b"}}")


async def test_a_caller_who_does_not_read_is_dropped(start, connect, model):
    bridge = await start({"server": {"read_timeout": 0.5}})
    body = json.dumps({"message": "x" * 8_000_000, "transcript": True})
    request = f"POST {MESSAGES} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    reader, _ = await connect(bridge, request.encode())
    await until(lambda: bridge.metric("bridge_turns_total", outcome="ok"))

    await asyncio.sleep(1.2)

    assert len(await everything(reader)) < 8_000_000


@pytest.mark.parametrize("route", ["mcp", "mcp-legacy", "rest"])
async def test_a_pending_turn_still_counts_toward_the_bytes_in_flight(start, gate, route):
    limits = {"max_request_bytes": 150_000, "max_buffered_bytes": 150_000, "max_wait": 0.05}
    bridge, large = await start({"server": limits}), "x" * 100_000

    assert (await ROUTES[route](bridge, large)).fields["stop_reason"] == "pending"
    assert (await ROUTES["rest"](bridge, large)).code == "overloaded"
    gate.set()
    await bridge.service.settle()
    assert (await ROUTES["rest"](bridge, large)).code is None
