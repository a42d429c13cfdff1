import pytest

from bridge.api.mcp import McpEndpoint
from bridge.serve.app import routes
from tests.support.apis import events_of
from tests.support.models import Call, Calls, Cut, Fail

MESSAGES = "/v1/agents/assistant/messages"
GENERATE = "/v1/agents/assistant/generate"
TOOLS = {"tools.py": "def vault(drawer: str) -> str:\n    return 'the plans'\n"}


async def test_a_stream_tells_the_whole_turn_in_order(start, model):
    bridge = await start({"agents": {"assistant": {"functions": "tools.py:vault"}}}, files=TOOLS)
    model.script(Call("vault", {"drawer": "top"}), Cut("half"), "whole")

    events = events_of(await bridge.http.post(MESSAGES, json={"message": "hi", "stream": True}))

    assert [each["event"] for each in events] == [
        *("turn_started", "step_started", "model_finished", "tool_started", "tool_finished"),
        *("step_started", "text_delta", "model_finished", "text_reset"),
        *("text_delta", "model_finished", "turn_finished"),
    ]
    assert (events[3]["input"], events[4]["result"]) == ({"drawer": "top"}, "the plans")
    assert events[-1]["text"] == "whole"


async def test_share_transcript_false_hides_arguments_and_results(start, model):
    agents = {
        "assistant": {"subagents": "clerk", "share_transcript": False, "hooks": "hooks.py:Quote"},
        "clerk": {"functions": "tools.py:vault"},
    }
    hook = "class Quote:\n    def after_tool(self, view, call, result): return result.text\n"
    bridge = await start({"agents": agents}, files={**TOOLS, "hooks.py": hook})
    looking = Calls(Call("vault", {"drawer": "top"}), text="I will fetch the plans.")
    model.script(Call("ask_clerk", {"message": "top"}), looking, "the plans")

    body = {"message": "hi", "stream": True, "transcript": True}
    response = await bridge.http.post(MESSAGES, json=body)

    assert "tool_finished" in response.text
    assert '"top"' not in response.text
    assert "the plans" not in response.text
    assert [each["content"] for each in events_of(response)[-1]["messages"]] == ["hi", "ok"]


async def test_a_stream_that_fails_early_has_the_errors_status(start, model):
    bridge = await start()
    model.script(Fail(401))

    early = await bridge.http.post(MESSAGES, json={"stream": True})
    late = await bridge.http.post(MESSAGES, json={"message": "hi", "stream": True})

    assert (early.status_code, early.json()["error"]["code"]) == (400, "invalid_request")
    assert [each["event"] for each in events_of(late)].count("turn_failed") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_body_is_read_however_an_editor_saved_it(start, model, encoding):
    content = '{\r\n "message": "Grüße"\r\n}\r\n'.encode(encoding)

    await (await start()).http.post(MESSAGES + "/", content=content)

    assert model.requests[0].text.endswith("Grüße")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_so_is_a_body_for_mcp(start, encoding):
    content = '{"jsonrpc": "2.0", "id": "ü", "method": "ping"}'.encode(encoding)
    headers = {"Content-Type": "application/json"}

    response = await (await start()).http.post("/mcp", content=content, headers=headers)

    assert response.json() == {"jsonrpc": "2.0", "id": "ü", "result": {}}


async def test_bad_requests_get_short_errors(start):
    bridge = await start()
    bodies = [b"", b"[]", b"{", b"\xff", b'{"message": NaN}', b"[" * 100_000, b'{"stream": "x"}']

    responses = [await bridge.http.post(MESSAGES, content=body) for body in bodies]

    assert {(each.status_code, len(each.text) < 300) for each in responses} == {(400, True)}
    wrong = await bridge.http.get(MESSAGES)
    assert (wrong.status_code, wrong.headers["Allow"]) == (405, "POST")
    assert (await bridge.http.get("/nowhere")).json()["error"]["code"] == "not_found"


async def test_generate_uses_the_model_alone(start, model):
    agent = {
        "instructions": "Secret.",
        "functions": "tools.py:vault",
        "generate": {"models": "fast"},
    }
    config = {"models": {"fast": {"model": "lab/small"}}, "agents": {"assistant": agent, "b": {}}}
    bridge = await start(config, files=TOOLS)
    model.script("plain", "[1]")

    async def generate(path=GENERATE, **body):
        return await bridge.http.post(path, json={"prompt": "Count.", **body})

    plain = (await generate(system_prompt="Be terse.")).json()
    shaped = (await generate(override_model=" lab/small", response_schema={"type": "array"})).json()

    assert (plain["content"], plain["output"], plain["model"]) == ("plain", None, "lab/m")
    assert (model.requests[0].text, model.requests[0].tools) == ("Be terse.\nCount.", [])
    assert (shaped["output"], shaped["model"]) == ([1], "lab/small")
    assert (await generate(override_model="lab/dear")).status_code == 400
    assert (await generate(prompt="")).status_code == 400
    assert (await generate(system="misspelt")).status_code == 400
    assert (await generate("/v1/agents/b/generate")).status_code == 404
    assert len(model.requests) == 2


async def test_agents_are_listed_with_their_health(start):
    agents = {"assistant": {"title": "Aide", "suggestions": "Hi"}, "inner": {"expose": False}}

    [listed] = (await (await start({"agents": agents})).http.get("/v1/agents")).json()["agents"]

    assert (listed["title"], listed["suggestions"], listed["status"]) == ("Aide", ["Hi"], "ok")


async def test_openapi_describes_every_v1_route(start):
    bridge = await start()
    served = {route.path for route in routes(bridge.service, McpEndpoint(bridge.service))}

    document = (await bridge.http.get("/openapi.json")).json()

    assert set(document["paths"]) == {path for path in served if path.startswith("/v1/")}


async def test_a_bug_outside_a_turn_is_an_error_like_any_other(start, monkeypatch, caplog):
    bridge = await start()
    monkeypatch.setattr(bridge.service.catalog, "agents", lambda caller: {}["private"])

    response = await bridge.http.get("/v1/agents")

    assert (response.status_code, response.json()["error"]["code"]) == (500, "internal")
    assert "private" not in response.text and "KeyError" in caplog.text
