"""What a provider is sent: with 300 tools and without a search, and how much it could cache."""

from benchmarks.report import table
from benchmarks.workloads import ANSWER, ENTRY
from bridge import Bridge
from tests.support.documents import file, pdf
from tests.support.models import APIS, Call, ScriptedModel
from tests.support.prompts import cacheable, office_tools, size
from tests.support.tool_server import LabSite

TURNS = 10
TERMS = file("terms.pdf", pdf("\n".join([ENTRY[:80]] * 45)))
AGENT = {
    "instructions": "You look after the company's records. Answer briefly.",
    "mcp_servers": ["office"],
    "show_context": ["user"],
    "keep_session": True,
}


async def tokens(_, options):
    turns, chats = [], []
    async with LabSite(office_tools()) as office, ScriptedModel() as model:
        for api in APIS:
            config = {
                "providers": {"lab": model.provider(api)},
                "default_model": "lab/m",
                "mcp_servers": {"office": office.settings()},
                "agents": {"plain": AGENT, "searching": AGENT | {"tool_search": True}},
            }
            async with Bridge(config) as bridge:
                plain, searching = [
                    await _chat(bridge, model, each, 1) for each in config["agents"]
                ]
                turns.append([api, _kb(plain), _kb(searching), _ratio(searching, plain)])
                row = [api]
                for agent in config["agents"]:
                    requests = await _chat(bridge, model, agent, TURNS)
                    row += [_kb(requests), f"{cacheable(requests):.1%}"]
                chats.append(row)
        if len(office.calls) != len(APIS) * 2 * (1 + TURNS // 2) or model.rejections:
            raise SystemExit(f"{len(office.calls)} tools ran. Rejected: {model.rejections}")
    print(table(["A turn that uses one of 300 tools, kB", "all tools", "search", "ratio"], turns))
    head = ["A chat of ten turns", "all tools, kB", "cacheable", "search, kB", "cacheable"]
    print(table(head, chats))


async def _chat(bridge, model, agent, turns):
    """Its requests. Every other turn uses a new tool, and the second brings a PDF."""
    start, continuation = len(model.requests), None
    for number in range(turns):
        if number % 2 == 0:
            model.script(*_steps(agent, office_tools()[number * 31]["name"]))
        model.script(ANSWER)
        more = {"continuation": continuation} if continuation else {}
        files = [TERMS] if number == 1 else []
        reply = await bridge.send(agent, ENTRY, context={"user": "ann"}, files=files, **more)
        continuation = reply.continuation
    return model.requests[start:]


def _steps(agent, tool):
    name, arguments = f"office__{tool}", {"id": "7"}
    if agent == "plain":
        return [Call(name, arguments)]
    find = Call("find_tools", {"query": tool.replace("_", " ")})
    return [find, Call("use_tool", {"name": name, "input": arguments})]


def _kb(requests):
    return f"{sum(map(size, requests)) / 1000:,.1f}"


def _ratio(smaller, larger):
    return f"{sum(map(size, smaller)) / sum(map(size, larger)):.2f}"
