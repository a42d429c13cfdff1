"""`check`, `init` and `schema`."""

import json
import re
import sys

import jsonschema
import psutil
import pytest
import yaml

from bridge.config import load, starter
from tests.support import tool_server
from tests.support.agent_zero import agent_zero
from tests.support.commands import TOOLS, with_tools
from tests.support.prompts import office_tools


def rows(ran):
    table = ran.out.partition("DETAIL\n")[2]
    cells = [[*re.split(r"  +", line, maxsplit=3), ""] for line in table.splitlines()]
    return {name: (status, detail) for status, _, name, detail, *_ in cells}


def children():
    return {child.pid for child in psutil.Process().children(recursive=True)}


async def test_a_valid_file_passes_without_any_request(command, configure, model):
    path = configure(with_tools(), TOOLS)
    ran = await command("check")
    assert (ran.status, ran.out) == (0, f"{path} is valid. Agents: assistant\n")
    assert model.probes == []


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"agents": {"a": {"instrctions": "x"}}}, "agents.a.instrctions"),
        ({"agents": {"a": {"functions": ["tools.py:gone"]}}}, "agents.a.functions"),
        ({"agents": {"a": {"hooks": ["tools.py:Gone"]}}}, "agents.a.hooks"),
        ({"agents": {"a": {"skills": ["gone"]}}}, "agents.a.skills"),
        ({"server": {"host": "0.0.0.0"}}, "server.host"),
    ],
)
async def test_a_mistake_exits_2_with_its_line(command, configure, config, key):
    configure(config, TOOLS)
    ran = await command("check")
    assert (ran.status, ran.out) == (2, "")
    assert re.search(rf"agents\.yaml:\d+: {key}", ran.err)


async def test_a_probe_tries_everything_and_gives_the_fixes(command, configure, model):
    before = children()
    servers = {"lab": tool_server.command(), "gone": {"command": "no-such-program"}}
    async with agent_zero() as zero:
        agents = {
            "a": {"mcp_servers": list(servers), "compaction": {"model": "lab/small"}},
            "hidden": {"model": "wrong/m", "expose": False},
            "zero": zero.settings(),
        }
        wrong = {**model.provider(), "base_url": model.url}
        servers["spare"] = {"command": "unused"}
        configure({"agents": agents, "mcp_servers": servers, "providers": {"wrong": wrong}})
        ran = await command("check", "--probe")
    found = rows(ran)
    assert {name: status for name, (status, _) in found.items()} == {
        **dict.fromkeys(["lab/m", "lab/small", "lab", "zero"], "ok"),
        **dict.fromkeys(["gone", "wrong/m"], "FAILED"),
        "spare": "not tried",
    }
    assert "Install it" in found["gone"][1]
    assert "providers.wrong.base_url" in found["wrong/m"][1]
    assert (ran.status, ran.err, model.requests) == (1, "", [])
    assert children() <= before


async def test_a_probe_finds_a_pattern_that_gates_nothing(command, configure):
    agent = {"mcp_servers": ["lab"], "approve": ["lab__ecko"]}
    configure({"agents": {"a": agent}, "mcp_servers": {"lab": tool_server.command()}})
    ran = await command("check", "--probe")
    assert ran.status == 2
    assert "Did you mean lab__echo?" in rows(ran)["a"][1]


async def test_a_probe_gives_up_on_a_silent_server_and_ends_it(command, configure):
    before = children()
    mute = {"command": sys.executable, "args": ["-S", "-c", "import sys; sys.stdin.read()"]}
    configure({"agents": {"a": {"mcp_servers": ["mute"]}}, "mcp_servers": {"mute": mute}})
    ran = await command("check", "--probe", "--timeout", "0.3")
    assert ran.status == 1
    assert "within 0.3 s" in rows(ran)["mute"][1]
    assert children() <= before


async def test_a_probe_downloads_nothing(command, model, monkeypatch, tmp_path):
    # Were it to try, it would reach the scripted model, and not the hub.
    monkeypatch.setenv("HF_ENDPOINT", f"{model.url}/v1/models")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.delenv("HF_ASSETS_CACHE", raising=False)
    ran = await command("check", "--probe", "--timeout", "90")
    ((status, detail),) = rows(ran).values()
    assert (ran.status, status, model.probes) == (0, "not tried", [])
    assert "700 MB" in detail


async def test_a_probe_fails_tools_that_the_model_cannot_call(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    (tmp_path / "agents.yaml").write_text(
        "agents: {lead: {subagents: [aide], model: embedded}, able: {subagents: [aide]}, aide: {}}"
    )
    ran = await command("check", "--probe", "--timeout", "90")
    assert (ran.status, "aide" in rows(ran), "able" in rows(ran)) == (1, False, False)
    assert "cannot call tools" in rows(ran)["lead"][1]


@pytest.mark.parametrize(("agent", "told"), [("{}", True), ("{model: ollama/m}", False)])
async def test_auto_is_explained_only_where_it_is_used(command, tmp_path, agent, told):
    (tmp_path / "agents.yaml").write_text(f"agents: {{a: {agent}}}")
    ran = await command("check")
    assert (ran.status, "auto chose" in ran.out) == (0, told)


async def test_init_writes_the_starter_once(command, tmp_path):
    assert (await command("init")).status == 0
    assert (tmp_path / "agents.yaml").read_text(encoding="utf-8") == starter()
    again = await command("init", "--model", "ollama/qwen3")
    assert (again.status, "exists already" in again.err) == (2, True)
    assert (tmp_path / "agents.yaml").read_text(encoding="utf-8") == starter()


async def test_init_takes_a_place_and_a_model(command, tmp_path):
    path = tmp_path / "new" / "mine.yaml"
    assert (await command("init", "--config", path, "--model", "qwen3")).status == 2
    assert (await command("init", "--config", path, "--model", "ollama/qwen3:4b")).status == 0
    assert load(path).default_model == ["ollama/qwen3:4b"]
    assert (await command("init", "--config", path.parent)).status == 0
    assert (path.parent / "agents.yaml").exists()
    assert (await command("init", "--config", path / "under-a-file")).status == 2


async def test_init_hides_no_agents_yml(command, tmp_path):
    (tmp_path / "agents.yml").touch()
    assert (await command("init")).status == 2
    assert not (tmp_path / "agents.yaml").exists()


async def test_the_schema_tells_good_files_from_bad(command):
    ran = await command("schema", "--config", "gone.yaml", "--model", "lab/m")
    validator = jsonschema.Draft202012Validator(json.loads(ran.out))
    assert validator.is_valid(yaml.safe_load(starter()))
    assert not validator.is_valid({"agents": {"a": {"instrctions": "x"}}})


async def test_a_probe_gives_the_size_of_each_prompt_and_suggests_a_search(command, configure):
    async with tool_server.LabSite(office_tools()) as site:
        many = {"mcp_servers": ["office"], "instructions": "word" * 100}
        few = {"mcp_servers": [{"name": "office", "allow": ["get_*"]}]}
        agents = {"many": many, "few": few, "searching": many | {"tool_search": True}, "bare": {}}
        configure({"agents": agents, "mcp_servers": {"office": site.settings()}})
        ran = await command("check", "--probe")
    lines = dict(re.findall(r"^  (\w+): (.*)", ran.out, re.MULTILINE))
    plain, searched = re.fullmatch(
        r"100 tokens of instructions, and (2\d,\d+) for 300 tools. "
        r"`tool_search: true` would make that (1,\d+)",
        lines["many"],
    ).groups()
    assert lines["searching"].endswith(f"{searched} for 300 tools ({plain} without tool_search)")
    assert lines["few"].endswith("for 20 tools") and lines["bare"].endswith("no tools")
