"""Far more than a bridge will hold, of large requests, slow readers and callers without a key."""

import asyncio
import base64
import http.client
import io
import itertools
import random
import re
import socket
import threading
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import orjson
from aiohttp import web
from PIL import Image

from bridge.config import ServerSettings
from bridge.inputs.conversion import MAX_PIXELS
from bridge.inputs.history import MAX_ENTRIES
from bridge.serve.bodies import BYTES_PER_VALUE, MAX_OTHER_REQUESTS, MAX_VALUES
from tests.drills.load import TURN_SECONDS, Caller, answer, in_parallel, request
from tests.support import model_wire
from tests.support.apis import bearer
from tests.support.bridge import in_subprocess, write_config
from tests.support.models import Say
from tests.support.raw import on_the_wire
from tests.support.waiting import until

MIB = 2**20
ARRIVAL_SECONDS = 2
PROBE_SECONDS = 10  # the liveness probe's time-out in kubernetes.yaml
SHORT_LIMITS = {"max_request_bytes": 8 * MIB, "max_buffered_bytes": 64 * MIB}
# So low that the ceiling is far below what slow readers and strangers would pile up.
TIGHT_LIMITS = {
    "max_request_bytes": 16 * MIB,
    "max_buffered_bytes": 16 * MIB,
    "max_concurrent": 8,
    "max_queue": 8,
}
READERS = 100
ECHO = {"message": "x" * 15_000_000, "transcript": True}
KEY = "the-key-of-the-drill"
STRANGERS = 1000
STRANGER_SECONDS = 4
_CHUNKED = b"POST /mcp HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
# What each sends first, and then over and over.
ENDLESS = {
    "trailers": (_CHUNKED + b"0\r\n", b"X-A: bb\r\n"),
    "a trailer": (_CHUNKED + b"0\r\nX-A: ", b"b"),
    "a chunk extension": (_CHUNKED + b"1;a=", b"b"),
    "a body": (_CHUNKED, b"400\r\n" + b"x" * 1024 + b"\r\n"),
    "pipelined requests": (b"", b"GET /openapi.json HTTP/1.1\r\n\r\n"),
    "half a head": (b"GET / HTTP/1.1\r\n" + b"a:b\r\n" * 900 + b"X: " + b"x" * 120_000, b""),
}


def ceiling(limits, *, converts=True):
    """In bytes. docs/reference/operations.md states the same sum."""
    in_flight = limits.max_concurrent + limits.max_queue + MAX_OTHER_REQUESTS
    requests = 8 * limits.max_buffered_bytes + in_flight * MIB // 8
    return 200 * MIB + requests + (1024 * MIB if converts else 0)


def text(size):
    return {"message": "x" * size}


def emoji(size):
    """One character outside the basic plane makes Python spend four bytes on each of the rest."""
    return {"message": "x" * size + "🙂"}


def history(size):
    entry = {"role": "user", "content": "x" * (size // MAX_ENTRIES - 40) + "🙂"}
    return {"message": "hi", "history": [entry] * MAX_ENTRIES}


def values(size):
    count = min(MAX_VALUES, size * 4 // BYTES_PER_VALUE) // 2 - 100
    return {"message": "hi", "history": [{"role": "tool", "tool_result": [{}] * count}]}


def photos(size):
    noise = Image.frombytes("RGB", (1100, 1100), random.Random(0).randbytes(3 * 1100**2))
    image = _encoded(noise)
    return {"message": "hi", "images": [image] * (size // len(image))}


def pixels(size):
    """As many as an image may have, too wide to pass as it is, and padded to the size."""
    image = _encoded(Image.new("RGBA", (16_000, MAX_PIXELS // 16_000)))
    return {"message": "x" * (size - len(image)), "images": [image]}


def small(size):
    return {"message": "hi"}


def _encoded(image):
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()


@asynccontextmanager
async def held_model():
    """It answers once `.gate` is set. It parses nothing, so that it keeps up."""
    model = SimpleNamespace(gate=asyncio.Event(), waiting=0)

    async def complete(incoming):
        while await incoming.content.readany():
            pass
        model.waiting += 1
        await model.gate.wait()
        return web.json_response(model_wire.chat(Say(answer(0)), {"model": "m"}))

    async def models(_):
        return web.json_response({"data": [{"id": "m"}]})

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/models", models)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        model.provider = {"base_url": f"http://127.0.0.1:{runner.addresses[0][1]}/v1"}
        yield model
    finally:
        await runner.cleanup()


def probe(url, stop):
    """In a thread, on new connections as a kubelet would. Gives each probe's seconds."""
    seconds = []
    while not stop.wait(0.05):
        for path in ("/live", "/ready"):
            connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
            started = time.monotonic()
            connection.request("GET", path)
            assert connection.getresponse().status == 200
            seconds.append(time.monotonic() - started)
            connection.close()
    return seconds


async def large_requests(route, kind, bridge, model, limits):
    """No turn ends until every request is at the model, in the queue or refused."""
    path, headers, body = request(route, "assistant", **kind(limits.max_request_bytes - 4096))
    data, outcomes = orjson.dumps(body), Counter()
    weight = len(data) + BYTES_PER_VALUE * sum(map(data.count, b",[{"))
    turns = limits.max_concurrent + limits.max_queue
    callers = min(2 * turns, 4 * (limits.max_buffered_bytes // weight))

    async def send(number):
        # Staggered, since bodies that all arrive at once crowd one another out.
        await asyncio.sleep(number / callers * ARRIVAL_SECONDS)
        whole = io.BytesIO(data) if len(data) > MIB // 2 else data
        response = await caller.send(path, headers, whole)
        refused = b"overloaded" in response.body
        outcome = "answered" if response.answers(0) else "refused" if refused else None
        outcomes[outcome or repr(response)[:300]] += 1

    async def is_full():
        queued = await bridge.metric("bridge_turns_queued") if outcomes else 0
        return model.waiting + queued + outcomes.total() >= callers

    async with Caller(bridge.url) as caller, asyncio.TaskGroup() as group:
        group.create_task(in_parallel(callers, send, range(callers)))
        await until(is_full, TURN_SECONDS)
        model.gate.set()
    title = f"{kind.__name__} of {len(data) / MIB:.1f} MiB over {route}"
    return title, outcomes, {"answered", "refused"}


async def connect(stack, bridge):
    """A connection that reads only when it is told to, and stays open as long as `stack`."""
    raw = stack.enter_context(socket.socket())
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    raw.setblocking(False)
    port = int(bridge.url.rpartition(":")[2])
    await asyncio.get_running_loop().sock_connect(raw, ("127.0.0.1", port))
    return raw


async def read_slowly(stack, bridge, data):
    """Reads only so far as to know whether the echo is on its way."""
    loop, raw, seen = asyncio.get_running_loop(), await connect(stack, bridge), b""
    await loop.sock_sendall(raw, data)
    while not (found := re.search(rb"overloaded|xxxx", seen)):
        if not (piece := await asyncio.wait_for(loop.sock_recv(raw, 4096), TURN_SECONDS)):
            return repr(seen)[:300]
        seen += piece
    return "answered" if found[0] == b"xxxx" else "refused"


async def slow_readers(route, bridge, model, limits):
    """One after another, so that no two requests are in flight together."""
    model.gate.set()
    data = on_the_wire(*request(route, "assistant", **ECHO))
    async with AsyncExitStack() as stack:
        outcomes = Counter([await read_slowly(stack, bridge, data) for _ in range(READERS)])
    return f"slow readers over {route}", outcomes, {"answered", "refused"}


async def stored_reply(route, bridge, model, limits):
    """All at once, since a fetch is too small to be refused as it comes."""
    pending = await bridge.http.post("/v1/agents/assistant/messages", json=ECHO)
    model.gate.set()
    wanted = {"handle": pending.json()["handle"]}

    async def is_stored():
        return (await bridge.http.post("/v1/replies", json=wanted)).json().get("messages")

    await until(is_stored)
    path, headers, body = request(route, "assistant", "")
    if route == "rest":
        path, body = "/v1/replies", wanted
    else:
        headers["Mcp-Name"] = "get_reply"
        body["params"] |= {"name": "get_reply", "arguments": wanted}
    data = on_the_wire(path, headers, body)
    async with AsyncExitStack() as stack:
        fetches = [read_slowly(stack, bridge, data) for _ in range(READERS)]
        outcomes = Counter(await asyncio.gather(*fetches))
    return f"slow readers of one stored reply over {route}", outcomes, {"answered", "refused"}


async def strangers(names, bridge, model, limits):
    """They have no key and read nothing. Meanwhile, a caller with a key takes turns."""
    loop, outcomes = asyncio.get_running_loop(), Counter()
    model.gate.set()

    async def pour(raw, first, then):
        more = then and then * (64 * 1024 // len(then))
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(STRANGER_SECONDS):
                await loop.sock_sendall(raw, first)
                while more:
                    await loop.sock_sendall(raw, more)
                    await asyncio.sleep(0)

    async with AsyncExitStack() as stack:
        raws = [await connect(stack, bridge) for _ in range(STRANGERS)]
        pouring = asyncio.gather(
            *(pour(raw, *ENDLESS[name]) for raw, name in zip(raws, itertools.cycle(names)))
        )
        while not (outcomes and pouring.done()):
            text = (await bridge.send(key=KEY)).text
            outcomes["answered" if text == answer(0) else text] += 1
        await pouring
    return f"{STRANGERS} callers without a key send {', '.join(names)}", outcomes, {"answered"}


async def measure(folder, config, flood, *, converts=False):
    limits, stop = ServerSettings(**config["server"]), threading.Event()
    async with (
        held_model() as model,
        in_subprocess(write_config(folder, config, model.provider)) as bridge,
    ):

        async def has_recovered():
            response = await bridge.http.get("/v1/agents", headers=bearer(KEY))
            return response.is_success

        probing = asyncio.create_task(asyncio.to_thread(probe, bridge.url, stop))
        try:
            title, outcomes, expected = await flood(bridge, model, limits)
        finally:
            stop.set()
        slowest = max(await probing)
        status = await asyncio.to_thread(Path(f"/proc/{bridge.process.pid}/status").read_text)
        await until(has_recovered)
        assert (await bridge.send(key=KEY)).text == answer(0)
    peak = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024
    most = ceiling(limits, converts=converts)
    print(
        f"{title}: peak {peak // MIB} MiB of {most // MIB}, "
        f"slowest probe {slowest:.2f} s, {dict(outcomes)}",
        flush=True,
    )
    return (
        None if peak < most and slowest < PROBE_SECONDS and outcomes.keys() == expected else title
    )


async def drill(folder, short):
    faces = ("mcp",) if short else ("rest", "mcp", "mcp-legacy")
    kinds = (emoji,) if short else (text, emoji, history, values, photos, pixels, small)
    usual, tight = {"server": SHORT_LIMITS if short else {}}, {"server": TIGHT_LIMITS}
    waiting = {"server": {**TIGHT_LIMITS, "max_wait": 0.5}}
    keyed = {**tight, "auth": {"keys": {"drill": {"key": KEY}}}}
    failed = [
        await measure(folder, usual, partial(large_requests, route, kind), converts=kind is pixels)
        for kind in kinds
        for route in faces
    ]
    for route in faces if short else (*faces, "rest-stream"):
        failed.append(await measure(folder, tight, partial(slow_readers, route)))
    for route in faces:
        failed.append(await measure(folder, waiting, partial(stored_reply, route)))
    for names in [list(ENDLESS)] if short else [[name] for name in ENDLESS]:
        failed.append(await measure(folder, keyed, partial(strangers, names)))
    assert not any(failed), list(filter(None, failed))
