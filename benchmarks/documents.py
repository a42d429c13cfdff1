"""Time and memory for a PDF as it grows: when it is first sent, and later in the history."""

import statistics
import subprocess
import sys
import time
from types import SimpleNamespace

from benchmarks import servers
from benchmarks.report import table
from benchmarks.workloads import SHORT
from bridge.documents.process import COMMAND
from tests.support.documents import file, pdf

PAGES = (50, 500)
PAGE = "\n".join(["The quick brown fox jumps over the lazy dog. " * 2] * 40)
LATER_TURNS = 20
# A child's peak counts its parent's memory at the fork, so a small process starts the parser.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


async def documents(model, options):
    small, large = [await _measured(model, pages, options.rounds) for pages in PAGES]
    rows = [
        [row, f"{each:.1f}", f"{large[row]:.1f}", f"{large[row] / each:.1f}" if each else ""]
        for row, each in small.items()
    ]
    print(table(["A PDF, sent as text", *(f"{pages} pages" for pages in PAGES), "ratio"], rows))


async def _measured(model, pages, rounds):
    async with servers.bridge(model).running() as server:
        await _cost(server, 1, files=[file("warm.pdf", pdf(PAGE))])
        before, firsts = server.process.memory_info().rss, []
        for number in range(rounds):
            data = pdf(f"Round {number}", *[PAGE] * (pages - 1))  # new to the cache
            firsts.append(await _cost(server, 1, files=[file("a.pdf", data)]))
        entry = {"role": "user", "content": "Read this.", "files": [file("a.pdf", data)]}
        _, own_later, parser_later = await _cost(server, LATER_TURNS, history=[entry])
        grown = server.process.memory_info().rss - before
    waited, own, parser = map(statistics.median, zip(*firsts, strict=True))
    return {
        "first turn, ms": waited,
        "first turn, server CPU, ms": own,
        "first turn, parser CPU, ms": parser,
        "in history, server CPU, ms": own_later,
        "in history, parser CPU, ms": parser_later,
        "parser's peak memory, MiB": _peak(data) / 2**20,
        f"server's growth after {rounds} such files, MiB": grown / 2**20,
    }


async def _cost(server, turns, **arguments):
    """Milliseconds a turn: waited, of the server's CPU, and of its children's."""

    def clocks():
        return time.perf_counter(), server.cpu_seconds(), sum(server.process.cpu_times()[2:4])

    arguments |= SHORT.arguments
    turn = server.caller(SimpleNamespace(agent=SHORT.agent, era=SHORT.era, arguments=arguments))
    before = clocks()
    for _ in range(turns):
        await turn()
    return [1000 * (end - start) / turns for start, end in zip(before, clocks(), strict=True)]


def _peak(data):
    command = [sys.executable, "-c", PEAK, *COMMAND, "pdf"]
    printed = subprocess.run(command, input=data, capture_output=True, check=True).stdout
    return int(printed) * (1 if sys.platform == "darwin" else 1024)
