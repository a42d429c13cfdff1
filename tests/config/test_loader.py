import os
import runpy
from pathlib import Path

import jsonschema
import pytest
import yaml

from bridge.config import (
    EMBEDDED_MODEL,
    EMBEDDED_TOOL_MODEL,
    ConfigError,
    json_schema,
    load,
    model_checks,
    starter,
)
from bridge.config.validation import sections

ROOT = Path(__file__).parents[2]
EVERY_KEY = (Path(__file__).parent / "every_key.yaml").read_text(encoding="utf-8")
AGENT = "agents: {a: {}}\n"


@pytest.fixture
def local_extra(monkeypatch):
    return lambda there: monkeypatch.setattr(
        model_checks, "LOCAL_EXTRA", ("json" if there else "not_installed_anywhere",)
    )


def test_every_key_is_read(read, tmp_path):
    settings = read(EVERY_KEY, model=None, ANTHROPIC_API_KEY="sk-ant-1", SEARCH_KEY="s", KEY="k")
    agent = settings.agents["researcher"]
    assert settings.default_model == ["anthropic/claude-sonnet-5-6"]
    assert (settings.model("fast").provider, settings.model("fast").id) == ("lab", "Qwen/Qwen3-8B")
    assert settings.model("fast").options == {"temperature": 0.2}
    assert settings.providers["lab"].api_key is None
    assert settings.mcp_servers["search"].headers == {"Authorization": "Bearer s"}
    assert agent.tiers == {"light": ["fast"], "heavy": ["anthropic/claude-opus-5-6"]}
    assert [(use.name, use.allow) for use in agent.mcp_servers] == [
        ("search", None),
        ("files", ["read_*", "list_*"]),
    ]
    assert (agent.compaction.at, agent.generate.models) == (0.7, ["fast"])
    assert agent.skills == [tmp_path / "skills"]
    assert (agent.limits.timeout, settings.server.max_request_bytes) == (300, 64 * 2**20)
    assert settings.auth.keys["daedalus"].key == "k"
    assert settings.server.secret == []


def test_the_file_is_found_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environ = {"BRIDGE_MODEL": "ollama/m"}
    assert list(load(environ=environ).agents) == ["assistant", "summarizer"]
    for name in ("agents.yml", "agents.yaml"):
        Path(name).write_text(AGENT)
        assert load(environ=environ).path == Path.cwd() / name
    for name in ("named.yaml", "given.yaml"):
        Path(name).write_text(AGENT)
    environ["BRIDGE_CONFIG"] = "named.yaml"
    assert load(environ=environ).path == Path.cwd() / "named.yaml"
    assert load(Path("given.yaml"), environ=environ).path == Path.cwd() / "given.yaml"


@pytest.mark.parametrize(("name", "cause"), [("gone.yaml", "does not exist"), ("", "is a folder")])
def test_a_named_file_is_never_passed_over(tmp_path, name, cause):
    with pytest.raises(ConfigError, match=cause):
        load(environ={"BRIDGE_CONFIG": str(tmp_path / name)})


def test_the_command_line_beats_the_variable_which_beats_the_file(read, problems):
    text = AGENT + "default_model: ollama/${NAME}"
    assert read(text, model=None, NAME="file").default_model == ["ollama/file"]
    assert read(text, model=None, BRIDGE_MODEL="ollama/env").default_model == ["ollama/env"]
    assert read(text, model="ollama/cli", BRIDGE_MODEL="ollama/env").default_model == ["ollama/cli"]
    assert problems(text, model="olama/x") == [
        "agents.yaml: --model: there is no provider named olama. Did you mean ollama?"
    ]


@pytest.mark.parametrize(
    ("environ", "chosen"),
    [
        ({"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}, "anthropic/claude-sonnet-5-6"),
        ({"ANTHROPIC_API_KEY": "", "OPENAI_API_KEY": "o"}, "openai/gpt-6.2-sol"),
        ({}, EMBEDDED_MODEL),
    ],
)
def test_auto_says_what_it_chose(read, local_extra, environ, chosen):
    local_extra(True)
    settings = read(AGENT, model=None, **environ)
    assert settings.default_model == [chosen] == [settings.model("auto").model]
    assert chosen in settings.auto_reason
    assert read(AGENT, **environ).auto_reason is None


def test_without_a_key_auto_gives_agents_with_tools_a_model_that_calls_them(read, local_extra):
    local_extra(True)
    text = """
agents:
  plain: {}
  lead: {subagents: [plain]}
  backed: {subagents: [plain], model: [ollama/m, auto]}
  named: {subagents: [plain], model: embedded}
"""

    def chains(**more):
        settings = read(text, **more)
        return [agent.model or settings.default_model for agent in settings.agents.values()]

    able = EMBEDDED_TOOL_MODEL
    assert chains(model=None) == [[EMBEDDED_MODEL], [able], ["ollama/m", able], ["embedded"]]
    assert chains(model="ollama/x")[1] == ["ollama/x"]
    assert able not in str(chains(model=None, OPENAI_API_KEY="o"))


def test_without_any_model_both_fixes_are_given_but_only_if_one_is_needed(
    read, problems, local_extra
):
    local_extra(False)
    [problem] = problems(AGENT, model=None)
    assert "ANTHROPIC_API_KEY or OPENAI_API_KEY" in problem
    assert "mcp-agent-bridge[local]" in problem
    text = "agents: {a: {model: ollama/m}, h: {type: hermes, url: 'http://127.0.0.1:1'}}"
    assert list(read(text, model=None).agents) == ["a", "h"]
    assert "`local` extra is missing" in problems(AGENT, model="embedded")[0]


def test_embedded_models_see_no_images_unless_told(read, local_extra):
    local_extra(True)
    settings = read(AGENT + "models: {eye: {model: embedded/x, vision: true}}", model="embedded")
    assert settings.default_model == [EMBEDDED_MODEL]
    references = ("embedded", "embedded/y", "eye", "ollama/m")
    assert [settings.model(each).vision for each in references] == [False, False, True, True]


def test_built_ins_are_overridden_key_by_key_and_lend_nothing(read):
    text = """
        agents: {a: }
        providers:
          openai: {max_retries: 5}
          anthropic: {api_key: own}
          second: {type: openai}
    """
    providers = read(
        text, OPENAI_API_KEY="o\n", OPENAI_BASE_URL="http://proxy/v1", ANTHROPIC_API_KEY="a"
    ).providers
    openai, second = providers["openai"], providers["second"]
    assert (openai.type, openai.max_retries) == ("openai", 5)
    assert (openai.api_key, openai.base_url) == ("o", "http://proxy/v1")
    assert providers["anthropic"].api_key == "own"
    assert (second.api_key, second.base_url) == (None, "https://api.openai.com/v1")


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9000", "http://127.0.0.1:9000/v1"),
        ("http://0.0.0.0:9000", "http://127.0.0.1:9000/v1"),
        ("::", "http://[::1]:11434/v1"),
        ("box", "http://box:11434/v1"),
        ("https://box/llm/", "https://box/llm/v1"),
        ("http://box:1/v1", "http://box:1/v1"),
    ],
)
def test_ollama_host(read, host, url):
    assert read(AGENT, OLLAMA_HOST=host).providers["ollama"].base_url == url


def test_a_providers_variables_matter_only_when_it_is_used(read, problems):
    assert read(AGENT, OPENAI_BASE_URL="nonsense").default_model == ["ollama/m"]
    assert "OLLAMA_HOST must be a URL" in problems(AGENT, OLLAMA_HOST="box:port")[0]
    assert "Set OPENAI_API_KEY" in problems("agents: {a: {tiers: {heavy: openai/x}}}")[0]
    garbled = problems(AGENT, model=None, ANTHROPIC_API_KEY="“sk”", OPENAI_API_KEY="o")
    assert "ANTHROPIC_API_KEY goes in a header" in garbled[0]


def test_named_files_are_read_and_listed(read, tmp_path):
    files = {
        ".env": "A=1",
        "p/a.md": "\ufeffSay ${HI}.\r\nTwice.".encode("utf-16-le"),
        "s.json": '{\n\t"const": "\\ud83d\\ude00",\n\t"maximum": 1e3, "default": null\n}',
        "s.yaml": "enum: [no, 1, '1']",
    }
    text = """
        agents:
          a: {instructions_file: p/a.md, output_schema: s.json}
          b: {output_schema: s.yaml}
          c: {output_schema: '{"type": "array"}'}
    """
    settings = read(text, files)
    assert settings.agents["a"].instructions == "Say ${HI}.\nTwice."
    assert [agent.output_schema for agent in settings.agents.values()] == [
        {"const": "😀", "maximum": 1000, "default": None},
        {"enum": ["no", 1, "1"]},
        {"type": "array"},
    ]
    assert settings.sources == [tmp_path / name for name in ("agents.yaml", *files)]


def test_a_later_fault_gets_the_nearest_line(read):
    settings = read("agents:\n  a:\n    hooks:\n      - x\n      - y")
    assert settings.problem(("agents", "a", "hooks", 1), "bad").line == 5
    assert settings.problem(("agents", "a", "skills"), "bad").line == 2


def test_loading_leaves_the_environment_alone(tmp_path):
    (tmp_path / "agents.yaml").write_text(AGENT)
    (tmp_path / ".env").write_text("ONLY_IN_DOTENV=1\nBRIDGE_MODEL=ollama/x\nBRIDGE_SECRET=s")
    settings = load(tmp_path / "agents.yaml")
    assert (settings.default_model, settings.server.secret) == (["ollama/x"], ["s"])
    assert settings.environ["ONLY_IN_DOTENV"] == "1"
    assert "ONLY_IN_DOTENV" not in os.environ


def test_a_chain_of_agents_past_the_recursion_limit_loads(read):
    agents = "".join(f"  a{n}: {{subagents: a{n + 1}}}\n" for n in range(1099))
    assert len(read(f"agents:\n{agents}  a1099:").agents) == 1100


def test_the_packaged_starter_is_the_one_at_the_root():
    assert starter() == (ROOT / "agents.yaml").read_text(encoding="utf-8")


def test_the_starters_commented_example_works(read):
    head, _, example = starter().partition("  #\n")
    settings = read(head + example.replace("# ", ""), ANTHROPIC_API_KEY="k")
    assert settings.agents["librarian"].mcp_servers[0].name in settings.mcp_servers


def test_the_reference_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "reference"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/reference"
    assert all(
        key.description for each in sections().values() for key in each.model_fields.values()
    )


@pytest.fixture(scope="module")
def editor():
    jsonschema.Draft7Validator.check_schema(schema := json_schema())
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize(
    "text",
    [
        EVERY_KEY,
        starter(),
        "version: 1.10\nserver:\nx-base: {a: 1}\nauth: none\nagents: {a: }",
        "server: {port: '${PORT}', ops_port: '9', reload: '${R}', max_wait: 90s, secret: 123}",
        "agents: {a: {model: x/y, mcp_servers: s, compaction: true, output_schema: s.json}}",
        "models: {fast: x/y}\nlogging: {level: '${LEVEL:-info}'}",
    ],
    ids=range(6),
)
def test_editors_accept_what_people_write(editor, text):
    editor.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "agent: {}",
        "agents: {a: {instrutions: x}}",
        "agents: {a: {tiers: {hevy: x}}}",
        "server: {port: high}",
        "server: {port: 70000}",
        "auth: {keys: {k: {}}}",
    ],
)
def test_editors_mark_mistakes(editor, text):
    assert not editor.is_valid(yaml.safe_load(text))
