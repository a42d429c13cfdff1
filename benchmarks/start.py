"""The time from the command to the first list of tools."""

import asyncio
import os
import statistics
import time

from benchmarks import servers
from benchmarks.cost import RELEASE
from benchmarks.report import table
from tests.support.bridge import MODERN
from tests.support.models import APIS


async def start(model, options):
    rows = []
    for transport, measure in (("HTTP", _over_http), ("stdio", _over_stdio)):
        for api in APIS:
            rounds = [
                [await measure(server) for server in _field(model, api, options)]
                for _ in range(options.rounds)
            ]
            bridge, empty, *release = map(statistics.median, zip(*rounds, strict=True))
            figures = (f"{each:.2f}" for each in (bridge, empty, bridge / empty, *release))
            rows.append([f"{transport}, {api}", *figures])
    head = ["Seconds until ready", "bridge", "empty FastMCP server", "ratio"]
    print(table(head if options.no_release else [*head, RELEASE], rows))


def _field(model, api, options):
    yield servers.bridge(model, apis=(api,))
    yield servers.empty()
    if not options.no_release:
        yield servers.bridge(model, apis=(api,), released=True)


async def _over_http(server):
    async with server.running():
        return server.start_seconds


async def _over_stdio(server):
    *command, _port = ["--stdio" if word == "--port" else word for word in server.command]
    with server.folder() as folder:
        started, pipe = time.perf_counter(), asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=pipe,
            stdout=pipe,
            stderr=asyncio.subprocess.DEVNULL,
            cwd=folder,
            env={**os.environ, **servers.QUIET},
        )
        process.stdin.write(servers.rpc("tools/list", {}, MODERN)[1] + b"\n")
        answer, seconds = await process.stdout.readline(), time.perf_counter() - started
        process.kill()
        await process.wait()
    if b"send_message" not in answer:
        raise SystemExit(f"{command} listed {answer!r}")
    return seconds
