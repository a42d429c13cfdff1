"""Nothing that a caller sends, or leaves unread, grows without a limit."""

import asyncio
import socket
import tracemalloc
from contextlib import suppress

import pytest

from tests.drills.load import request
from tests.support.apis import ROUTES
from tests.support.models import Call, Hang, Say
from tests.support.raw import on_the_wire
from tests.support.waiting import until

MIB = 2**20
KEYED = {"auth": {"keys": {"a": {"key": "the-key-of-caller-a"}}}}
SMALL = {"max_request_bytes": 8 * MIB, "max_buffered_bytes": 8 * MIB}
LONG = "x" * 12 * MIB  # more than the system's own buffers take
CHUNKED = b"POST /v1/agents/assistant/messages HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
LIVE = b"GET /live HTTP/1.1\r\n\r\n"


@pytest.fixture
async def connect(running):
    async def connect(bridge, data):
        raw = socket.socket()
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        raw.connect(("127.0.0.1", int(bridge.url.rpartition(":")[2])))
        reader, writer = await asyncio.open_connection(sock=raw)
        running.callback(lambda: writer.transport.abort())  # a writer that is let go closes
        writer.write(data)
        return reader, writer

    return connect


async def until_closed(reader):
    async with asyncio.timeout(10):
        with suppress(ConnectionError):
            return await reader.read()
    return b""


async def is_full(bridge):
    return (await bridge.http.get("/v1/agents")).status_code == 503


async def has_room(bridge):
    return not await is_full(bridge)


@pytest.mark.parametrize("config", [{}, KEYED], ids=["admitted", "refused"])
@pytest.mark.parametrize(
    "endless",
    [b"0\r\n" + b"X-A: bb\r\n" * 200_000, b"0\r\nX-A: " + b"b" * MIB, b"1;a=" + b"b" * MIB],
    ids=["trailers", "one trailer", "chunk extension"],
)
async def test_what_frames_a_body_has_the_limit_of_headers(start, connect, config, endless):
    reader, _ = await connect(await start(config), CHUNKED + endless)

    assert b"200 OK" not in await until_closed(reader)


async def test_a_trailer_is_taken_but_never_as_a_header(start, connect):
    rest = b'11;a=b\r\n{"message": "hi"}\r\n0\r\nAuthorization: Bearer the-key-of-caller-a\r\n\r\n'
    for config, status in (({}, b"200"), (KEYED, b"401")):
        reader, _ = await connect(await start(config), CHUNKED + rest)
        assert (await reader.readline()).split()[1] == status


async def test_tiny_headers_count_for_the_memory_that_they_take(start, connect):
    reader, _ = await connect(await start(), LIVE[:-2] + b"a:b\r\n" * 20_000 + b"\r\n")

    assert await until_closed(reader) == b""


async def test_a_few_pipelined_requests_are_answered_and_the_rest_turned_back(start, connect):
    bridge = await start()
    turn = on_the_wire(*request("rest", "assistant", "x" * 400_000))
    reader, _ = await connect(bridge, LIVE + turn + turn + LIVE)
    for _ in range(4):
        await reader.readuntil(b"200 OK")

    reader, _ = await connect(bridge, LIVE * 1000)
    answers = await until_closed(reader)

    assert answers.count(b"200 OK") == 17
    assert b"connection: close" in answers.rpartition(b"200 OK")[2]


async def test_unfinished_heads_share_one_limit_and_spare_a_running_turn(start, connect, model):
    bridge = await start()
    model.script(Hang())
    turn = asyncio.create_task(bridge.send())
    await until(lambda: model.requests)
    heads = [await connect(bridge, LIVE[:-2] + b"X: " + b"x" * 120_000) for _ in range(600)]

    await until(lambda: any(reader.at_eof() or reader.exception() for reader, _ in heads), 10)

    assert (await bridge.send()).text == "ok"
    assert not turn.done()
    turn.cancel()


async def test_requests_that_wait_without_a_turn_are_limited_too(start, connect):
    bridge = await start({"server": {"max_concurrent": 1, "max_queue": 0}})
    for _ in range(2049):
        _, last = await connect(bridge, CHUNKED)

    await until(lambda: is_full(bridge), 10)
    last.transport.abort()
    await until(lambda: has_room(bridge), 10)


async def test_a_body_that_no_route_read_is_not_kept(start, connect):
    bridge, data = await start(), on_the_wire("/nowhere", {}, "x" * 4 * MIB)
    tracemalloc.start()
    try:
        for _ in range(4):
            reader, _ = await connect(bridge, data)
            assert b"404" in await reader.readline()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert kept < 8 * MIB


@pytest.mark.parametrize("route", ROUTES)
async def test_an_answer_counts_until_it_is_read(start, connect, model, route):
    bridge = await start({"server": SMALL})
    model.script(Say(LONG[: 7 * MIB] + " " + LONG[: 2 * MIB]))
    reader, _ = await connect(bridge, on_the_wire(*request(route, "assistant", "hi")))
    await until(lambda: bridge.metric("bridge_turns_total", outcome="ok"))

    await until(lambda: is_full(bridge), 5)
    await reader.readexactly(9 * MIB)
    reading = asyncio.create_task(reader.read())
    await until(lambda: has_room(bridge), 10)
    reading.cancel()


async def test_events_count_while_they_wait_behind_an_unread_one(start, connect, model):
    tools = "def dump() -> str:\n    'Dump.'\n    return 'x' * 3_000_000"
    agent = {"functions": ["tools.py:dump"], "limits": {"tool_result_chars": 3_000_000}}
    agent["limits"]["repeat_rounds"] = 10
    config = {"server": SMALL, "agents": {"assistant": agent}}
    bridge = await start(config, files={"tools.py": tools})
    model.script(*[Call("dump", {})] * 5, Hang())
    _, writer = await connect(bridge, on_the_wire(*request("rest-stream", "assistant", "hi")))

    await until(lambda: is_full(bridge), 10)
    writer.transport.abort()
    await until(lambda: has_room(bridge), 10)


@pytest.mark.parametrize("route", ["rest", "mcp", "mcp-legacy"])
async def test_a_stored_reply_goes_to_as_many_as_there_is_room_for(start, connect, model, route):
    bridge, gate = await start({"server": {**SMALL, "max_wait": 0.5}}), asyncio.Event()

    async def respond(_):
        await gate.wait()
        return LONG[: 7 * MIB]

    model.respond = respond
    wanted = {"handle": (await bridge.send()).turn["handle"]}
    path, headers, body = request(route, "assistant", "")
    if route == "rest":
        path, body = "/v1/replies", wanted
    else:
        headers["Mcp-Name"] = "get_reply"
        body["params"] |= {"name": "get_reply", "arguments": wanted}
    gate.set()
    await until(lambda: bridge.metric("bridge_turns_total", outcome="ok"))
    callers = [await connect(bridge, on_the_wire(path, headers, body)) for _ in range(4)]

    async def is_refused(reader):
        seen = b""
        while b"overloaded" not in seen and b"xxxx" not in seen:
            seen += await reader.read(4096)
        return b"overloaded" in seen

    assert sorted([await is_refused(reader) for reader, _ in callers]) == [False, True, True, True]
    for _, writer in callers:
        writer.transport.abort()

    async def is_given():
        return (await bridge.http.post("/v1/replies", json=wanted)).is_success

    await until(is_given, 10)
