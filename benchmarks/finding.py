"""How often `find_tools` gives the right tool, among the tools of real MCP servers.

The list is tools/LiveMCPTool/tools.json in github.com/icip-cas/LiveMCPBench, at commit 7bf29af2:
what 70 servers answered to `tools/list`. Download it, and name it here.
"""

import argparse
import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path

import yaml

from bridge import Bridge
from tests.support.models import Call, ScriptedModel
from tests.support.tool_server import LabSite

REQUESTS = Path(__file__).with_name("tool_requests.yaml")


async def main(options):
    lists = {
        name: server["tools"]
        for entry in json.loads(options.tools.read_bytes())
        for name, server in entry["tools"].items()
    }
    requests = yaml.safe_load(REQUESTS.read_bytes())[options.set]
    known = {f"{server}/{tool['name']}" for server, tools in lists.items() for tool in tools}
    if unknown := {label for labels in requests.values() for label in labels} - known:
        raise SystemExit(f"{options.tools} lacks {', '.join(sorted(unknown))}")
    places = []
    async for request, found in _searches(lists, requests):
        right = {_plain(label).replace("/", "__") for label in requests[request]}
        places.append(next((n for n, name in enumerate(found, 1) if name in right), None))
        if places[-1] is None:
            print(f"missed: {request}\n  got {', '.join(found)}")
    print(f"{len(known)} tools of {len(lists)} servers, {len(places)} requests")
    for most in (1, 3, 5):
        hits = sum(place is not None and place <= most for place in places)
        print(f"among the first {most}: {hits} ({hits / len(places):.1%})")


async def _searches(lists, requests):
    """Through a whole bridge, with a stand-in for each server that gives its list."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        model = await enter(ScriptedModel())
        servers = {
            _plain(key): (await enter(LabSite(each))).settings() for key, each in lists.items()
        }
        agent = {"model": "lab/m", "mcp_servers": list(servers), "tool_search": True}
        config = {"providers": {"lab": model.provider()}, "mcp_servers": servers}
        bridge = await enter(Bridge(config | {"agents": {"finder": agent}}))
        for request in requests:
            model.script(Call("find_tools", {"query": request}), "done")
            await bridge.send("finder", request)
            lines = model.requests[-1].body["messages"][-1]["content"].splitlines()
            yield request, [json.loads(line)["name"] for line in lines if line.startswith("{")]


def _plain(name):
    return name.replace(" ", "-")


parser = argparse.ArgumentParser("python -m benchmarks.finding", description=__doc__)
parser.add_argument("tools", type=Path)
parser.add_argument("set", choices=["tuning", "held_out"])
asyncio.run(main(parser.parse_args()))
