"""Many turns at once: memory for each that waits, and `/live` beside large images."""

import asyncio
import statistics
import sys
import time

from benchmarks import servers
from benchmarks.cost import milliseconds_a_turn
from benchmarks.report import table
from benchmarks.workloads import Workload
from tests.support.bridge import LEGACY, MODERN
from tests.support.waiting import until

WAITING = 5000
# In a process of its own, so that its clock does not run while this one is busy with images.
PROBER = """
import http.client, sys, time
connection, end = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1])), time.time() + 10
while time.time() < end:
    started = time.perf_counter()
    connection.request("GET", "/live")
    assert connection.getresponse().read() == b'{"status":"alive"}'
    print(1000 * (time.perf_counter() - started))
    time.sleep(0.01)
"""


async def crowd(model, options):
    rows = []
    for era in (LEGACY, MODERN):
        bridge, short = servers.bridge(model, server={"max_concurrent": WAITING}), Workload(era=era)
        async with bridge.running():
            await milliseconds_a_turn(bridge, short, 1)
            name = f"Memory for each of {WAITING:,} waiting turns, in {era}"
            rows.append([name, await _memory(bridge, model, short)])
    for megabytes in (2, 3.5):
        async with (bridge := servers.bridge(model)).running():
            name = f"`/live` at p99, beside 8 callers with {megabytes} MB images"
            times = [await _latency(bridge, megabytes) for _ in range(options.rounds)]
            rows.append([name, f"{statistics.median(times):.0f} ms; at worst {max(times):.0f}"])
    print(table(["Under load", "bridge"], rows))


async def _memory(server, model, workload):
    turn, turns, before = server.caller(workload), [], server.process.memory_info().rss
    model.open.clear()
    while len(turns) < WAITING:
        turns.extend(asyncio.create_task(turn()) for _ in range(100))
        await until(lambda: model.waiting == len(turns), 60)
    grown = server.process.memory_info().rss - before
    model.open.set()
    await asyncio.gather(*turns)
    return f"{grown / WAITING / 1000:.0f} KB, none failed"


async def _latency(server, megabytes):
    workload = Workload(images=1, megabytes=megabytes)
    await milliseconds_a_turn(server, workload, 1)
    prober = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PROBER, str(server.port), stdout=asyncio.subprocess.PIPE
    )
    output, end = asyncio.create_task(prober.communicate()), time.monotonic() + 10
    while time.monotonic() < end:
        await milliseconds_a_turn(server, workload, 2)
    times = [float(line) for line in (await output)[0].split()]
    if prober.returncode:
        raise SystemExit("/live failed")
    return statistics.quantiles(times, n=100)[98]
