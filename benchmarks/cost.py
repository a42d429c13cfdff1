"""Server CPU per turn: beside the peers, and as the job grows."""

import asyncio
import statistics
import time
from contextlib import AsyncExitStack

from benchmarks import servers
from benchmarks.report import chart, table
from benchmarks.workloads import SHORT, WORKLOADS, Workload
from tests.support.bridge import LEGACY
from tests.support.models import APIS

AT_ONCE = 8
STEPS = 5
WORKFLOW = f"{STEPS} plain turns, and a workflow of {STEPS} steps"
BRIDGE, EMPTY, PYDANTIC, FAST = "bridge", "empty FastMCP tool", "Pydantic AI", "fast-agent"
NODE, RELEASE = "AI SDK on Node", "last release"


async def compare(model, options):
    field = {BRIDGE: servers.bridge(model, tools=50, apis=APIS), EMPTY: servers.empty()}
    if not options.no_peers:
        field[NODE] = servers.node(model)
        field |= {PYDANTIC: servers.pydantic_ai(model, tools=50), FAST: servers.fast_agent(model)}
    if not options.no_release:
        field[RELEASE] = servers.bridge(model, tools=50, apis=APIS, released=True)
    workloads = {name: each for name, each in WORKLOADS.items() if options.only in name}
    cells = {
        (row, name): (server, workload)
        for row, workload in workloads.items()
        for name, server in field.items()
        if _takes(name, workload)
    }
    costs = await medians(cells, options)

    def cell(row, name):
        if (cost := costs.get((row, name))) is None:
            return ""
        return f"{cost:.2f}" + ("" if name == BRIDGE else f" ({cost / costs[row, BRIDGE]:.2f}x)")

    rows = [[row, *(cell(row, name) for name in field)] for row in workloads]
    print(table(["Server CPU per turn, ms (times the bridge's)", *field], rows))
    if options.chart:
        drawn = {(row, name): cost for (row, name), cost in costs.items() if name != RELEASE}
        options.chart.write_text(chart(drawn, list(field)))


def _takes(name, workload):
    """fast-agent's tool takes no history or images, and the empty tool has no model."""
    if name == FAST:
        return workload == SHORT
    if name == NODE:  # its MCP SDK does not speak the later revision
        return workload.agent == "chat" and workload.era == LEGACY
    return name != EMPTY or workload.agent == "chat"


async def scaling(model, options):
    few = servers.bridge(model, tools=50, steps=STEPS)
    many = servers.bridge(model, tools=500, more_agents=198)
    empty, steps = servers.empty(), Workload("tools", calls=4)
    pairs = {
        "200 and 2,000 history entries": [(few, Workload(entries=n)) for n in (200, 2000)],
        "1 and 10 images of 2 MB": [(few, Workload(images=n)) for n in (1, 10)],
        "the same images, to the empty tool": [(empty, Workload(images=n)) for n in (1, 10)],
        "50 and 500 tools, five steps": [(few, steps), (many, steps)],
        "2 and 200 agents": [(few, SHORT), (many, SHORT)],
        WORKFLOW: [(few, SHORT), (few, Workload("workflow"))],
    }
    cells = {(row, size): cell for row, pair in pairs.items() for size, cell in enumerate(pair)}
    costs = await medians(cells, options)
    costs[WORKFLOW, 0] *= STEPS
    rows = [
        [
            row,
            f"{costs[row, 0]:.2f}",
            f"{costs[row, 1]:.2f}",
            f"{costs[row, 1] / costs[row, 0]:.2f}",
        ]
        for row in pairs
    ]
    print(table(["Server CPU per turn, ms", "smaller", "larger", "ratio"], rows))


async def medians(cells, options):
    """Rounds are interleaved, so that a noisy moment costs every server alike."""
    async with AsyncExitStack() as stack:
        for server in {id(server): server for server, _ in cells.values()}.values():
            await stack.enter_async_context(server.running())
        for server, workload in cells.values():
            await _warm_up(server, workload)
        samples = {key: [] for key in cells}
        for _ in range(1 + options.rounds):
            for key, (server, workload) in cells.items():
                samples[key].append(await milliseconds_a_turn(server, workload, options.seconds))
    return {key: statistics.median(after_warm_up) for key, (_, *after_warm_up) in samples.items()}


async def _warm_up(server, workload):
    """A turn with an image spends its time in native code, and takes too long for so many."""
    turn = server.caller(workload)
    for _ in range(0 if workload.images else server.warm_up_turns // AT_ONCE):
        await asyncio.gather(*(turn() for _ in range(AT_ONCE)))


async def milliseconds_a_turn(server, workload, seconds):
    turn, turns = server.caller(workload), 0
    before, end = server.cpu_seconds(), time.monotonic() + seconds

    async def keep_calling():
        nonlocal turns
        while time.monotonic() < end:
            await turn()
            turns += 1

    await asyncio.gather(*(keep_calling() for _ in range(AT_ONCE)))
    return 1000 * (server.cpu_seconds() - before) / turns
