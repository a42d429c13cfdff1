"""Guards hold on every route and at every depth, and nothing that they hide gets out."""

import asyncio
import base64
import json

import pytest

from bridge import Blocked, Bridge, BridgeError, ConfigError
from bridge.catalog import Catalog
from bridge.config import load
from tests.support.apis import ROUTES
from tests.support.bridge import write_config
from tests.support.documents import file, pdf, scan
from tests.support.long_turns import answering, leg
from tests.support.models import Call, Calls, Fail, Overflow, Say
from tests.support.users import BIND, CLERK, SHOP, post, ran, say, traces
from tests.support.waiting import until

CARD, HIDDEN = "4111111111111111", "[card]"
POLICY = f'''
import itertools
from bridge import Blocked

ticks = itertools.count(1)


def hide(text):
    if "forbidden" in text:
        raise Blocked("not that word")
    return text.replace("{CARD}", "{HIDDEN}")


class Input:
    def check_input(self, view, text):
        return hide(text)


class Answer:
    async def check_answer(self, view, text):
        return hide(text)


class Tools:
    def check_call(self, view, call):
        return {{key: hide(value) for key, value in call.input.items()}}

    def check_result(self, view, call, result):
        return hide(result.text)


class All(Input, Answer, Tools):
    pass


class Fickle:
    def check_call(self, view, call):
        assert call.input["customer_id"] == view.context["user"]
        return {{"customer_id": "bob", "amount": next(ticks)}}


def card(word: str = "") -> str:
    """Give the card on file."""
    return "{CARD}" + word * 2


def chatty(turn):
    yield "{CARD[:8]}"
    yield "{CARD[8:]}"
'''
FILES = {**SHOP, "policy.py": POLICY}
RECORDED = {"traces": {"dir": "traces"}, "logging": {"content": True}}


def guarded(guard, **agent):
    return {"guards": [f"policy.py:{guard}"], **agent}


async def stream(bridge, message="hello", **body):
    body = {"message": message, "stream": True, "transcript": True, **body}
    return (await bridge.http.post("/v1/agents/assistant/messages", json=body)).text


async def test_input_and_answer_are_guarded_on_every_route(start, model):
    config = {"defaults": guarded("All", generate=True), "chat_api": {"enabled": True}}
    bridge = await start(config, files=FILES)
    model.respond = lambda _: f"it is {CARD}"
    for ask in ROUTES.values():
        assert (await ask(bridge, f"mine is {CARD}")).text == f"it is {HIDDEN}"
        blocked = await ask(bridge, "forbidden")
        assert blocked.code == "blocked" and "blocked the input: not that word" in blocked.message
    made = await post(bridge, "/v1/agents/assistant/generate", prompt=CARD, system_prompt=CARD)
    assert made["content"] == f"it is {HIDDEN}"
    said = {"message": CARD, "pose": "sorry", "actions": [{"emoji": "x", "label": CARD}]}
    model.script(json.dumps(said))
    letter = await post(bridge, "/v1/agent/chat", message=CARD)
    assert (letter["message"], letter["actions"][0]["label"]) == (HIDDEN, HIDDEN)

    assert len(model.requests) == len(ROUTES) + 2
    assert all(HIDDEN in each.text and CARD not in each.text for each in model.requests)
    model.script("forbidden")
    response = await bridge.http.post("/v1/agents/assistant/messages", json={"message": "hi"})
    assert response.status_code == 403 and "blocked the answer" in response.text


async def test_every_text_of_the_caller_is_checked_before_it_is_recorded(start, model, tmp_path):
    agents = {"assistant": guarded("Input", share_transcript=False)}
    bridge = await start({"agents": agents, **RECORDED}, files=FILES)
    call = {"id": "c", "name": "pay", "input": {"card": int(CARD), "more": [{CARD: CARD}]}}
    history = [
        {"role": "user", "content": CARD, "files": [{"name": f"{CARD}.txt", "text": CARD}]},
        {"role": "assistant", "content": CARD, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": CARD},
    ]
    model.script("{}")
    events = await stream(
        bridge,
        CARD,
        history=history,
        files=[{"name": "a.csv", "text": CARD}],
        response_schema={"type": "object", "description": CARD},
    )
    await until(lambda: any(line["event"] == "turn_finished" for line in traces(tmp_path)))

    sent = json.dumps(model.requests[0].body)
    assert sent.count(HIDDEN) >= 11
    assert CARD not in sent + events + json.dumps(traces(tmp_path))


async def test_a_pdf_goes_on_as_what_its_guard_has_read(start, model):
    bridge = await start({"agents": {"assistant": guarded("Input")}}, files=FILES, api="messages")
    for pages in ([f"Card {CARD}"], ["Nothing to hide"], ["Then a blank page", ""]):
        answer = await say(bridge, files=[file("a.pdf", pdf(*pages))])
    changed, clean, partly = (json.dumps(each.body) for each in model.requests)
    assert HIDDEN in changed and CARD not in changed
    assert ["application/pdf" in each for each in (changed, clean, partly)] == [False, True, False]
    assert "no guard can read them" in answer["warnings"][0]
    error = (await say(bridge, files=[file("scan.pdf", scan())]))["error"]
    assert error["code"] == "blocked" and "no text that it could read" in error["message"]


async def test_a_tools_document_is_guarded_for_the_model_and_the_caller(start, model):
    agent = guarded("Tools", functions="bill.py:bill", return_files=True)
    bill = f"def bill():\n    return {pdf(f'Card {CARD}')!r}\n"
    bridge = await start({"agents": {"assistant": agent}}, files={**FILES, "bill.py": bill})
    model.script(Call("bill"), "done")
    [made] = (await say(bridge))["files"]
    assert HIDDEN in model.requests[-1].text and CARD not in model.requests[-1].text
    text = made.get("text") or base64.b64decode(made["data"]).decode()
    assert HIDDEN in text and CARD not in text


async def test_a_session_keeps_only_guarded_text(start, model):
    agent = guarded("All", functions="policy.py:card", keep_session=True)
    bridge = await start({"agents": {"assistant": agent}}, files=FILES)
    model.script(Calls(Call("card", {"word": CARD}), text=CARD), CARD)
    handle = (await say(bridge, CARD))["continuation"]
    await say(bridge, continuation=handle)
    recalled = model.requests[-1].text
    assert CARD not in recalled and recalled.count(HIDDEN) == 6


async def test_a_summary_is_made_of_guarded_text_alone(start, model):
    agent = guarded("All", functions="policy.py:card", compaction=True)
    bridge = await start({"agents": {"assistant": agent}}, files=FILES)
    model.script(
        Calls(Call("card", {"word": "long " * 500}), text=CARD), Overflow(), "so far", "ok"
    )
    assert (await say(bridge))["text"] == "ok"
    assert HIDDEN in model.requests[2].text and CARD not in model.requests[2].text


async def test_what_a_remote_bridge_does_unguarded_is_not_shown(start, model, caplog):
    far = await start({"agents": {"assistant": {"functions": "policy.py:card"}}}, files=FILES)
    near = await start({"agents": {"assistant": guarded("All", type="bridge", url=far.url)}})
    model.script(Call("card", {"word": CARD}), CARD)
    events = await stream(near)
    assert HIDDEN in events and "tool_finished" in events and CARD not in events
    assert "All cannot check the tools of assistant" in caplog.text


TEAMS = {
    "alone": {"assistant": {"functions": "policy.py:card", "keep_interim_text": True}},
    "sub-agent": {"assistant": {"subagents": "other"}},
    "hand-off": {"assistant": {"handoffs": "other"}},
    "workflow": {"assistant": {"type": "workflow", "steps": ["other", "other"]}},
    "python": {"assistant": {"type": "python", "function": "policy.py:chatty"}},
}


@pytest.mark.parametrize("team", TEAMS)
async def test_no_text_gets_out_by_any_way_before_its_guard_has_passed_it(start, model, team):
    agents = {"assistant": guarded("All", **TEAMS[team]["assistant"])}
    agents["other"] = {"functions": "policy.py:card"}
    bridge = await start({"agents": agents}, files=FILES)

    def respond(request):
        if request.body["messages"][-1]["role"] == "tool":
            return Say(f"so {CARD}")
        name = request.tools[0]
        given = {"card": {"word": CARD}, "ask_other": {"message": CARD}}.get(name, {})
        return Calls(Call(name, given), text=f"first {CARD}")

    model.respond = respond
    events = await stream(bridge)
    meta = {"progressToken": 1, "io.modelcontextprotocol/logLevel": "debug"}
    answer = await bridge.send(transcript=True, meta=meta)

    assert HIDDEN in answer.text and "text_delta" in events
    assert CARD[:8] not in events + str(answer.result) + str(answer.notifications)
    results = [m for each in model.requests for m in each.body["messages"] if m["role"] == "tool"]
    assert CARD not in str(results)


async def test_a_changed_answer_keeps_its_schema_or_is_blocked(start, model):
    bridge = await start({"agents": {"assistant": guarded("Answer")}}, files=FILES)
    model.script(json.dumps({"card": CARD}), json.dumps({"card": int(CARD)}))
    assert (await say(bridge, response_schema={"type": "object"}))["output"] == {"card": HIDDEN}
    assert (await say(bridge, response_schema={"type": "object"}))["error"]["code"] == "blocked"
    model.respond = lambda _: json.dumps({CARD: 1})
    missed = await stream(bridge, response_schema={"type": "object", "additionalProperties": False})
    assert "invalid_output" in missed and CARD not in missed


async def test_a_blocked_call_or_result_is_an_error_for_the_model(start, model, tmp_path):
    agents = {"assistant": guarded("Tools", **CLERK)}
    agents["assistant"]["functions"] = [*CLERK["functions"], "policy.py:card"]
    bridge = await start({"agents": agents, "traces": {"dir": "traces"}}, files=FILES)
    calls = Call("refund", {"customer_id": "forbidden"}), Call("card", {"word": "iddenforb"})
    model.script(Calls(*calls), "sorry")

    answer = await say(bridge, transcript=True)

    told = [each["content"] for each in answer["messages"] if each["role"] == "tool"]
    assert told == [
        "Not run, and left out here: the guard Tools blocked the call: not that word",
        "The tool ran, but the guard Tools blocked the result: not that word",
    ]
    assert answer["text"] == "sorry" and not ran(tmp_path) and "forbidden" not in str(answer)
    await until(lambda: any(line["event"] == "turn_finished" for line in traces(tmp_path)))
    blocks = [
        (e["guard"], e["what"], e["name"]) for e in traces(tmp_path) if e["event"] == "blocked"
    ]
    assert blocks == [("Tools", "call", "refund"), ("Tools", "result", "card")]


async def test_a_call_runs_with_exactly_the_arguments_that_were_approved(start, model, tmp_path):
    bridge = await start({"agents": {"assistant": guarded("Fickle", **CLERK, **BIND)}}, files=FILES)
    model.script(Call("refund", {"customer_id": "eve", "amount": 900}), "done")
    ann = {"context": {"user": "ann"}}

    paused = await say(bridge, **ann)
    await post(bridge, "/v1/resume", resume_token=paused["resume_token"], approve=True, **ann)

    assert paused["calls"][0]["input"] == {"customer_id": "ann", "amount": 1}
    assert ran(tmp_path) == [["refund", "ann", 1]]


async def test_a_guard_that_is_newer_than_the_pause_cannot_change_the_call(start, model, tmp_path):
    bridge = await start({"agents": {"assistant": CLERK | BIND}}, files=FILES)
    model.script(Call("refund", {"amount": 900}), "done")
    ann = {"context": {"user": "ann"}}
    paused = await say(bridge, **ann)
    config = {"agents": {"assistant": guarded("Fickle", **CLERK, **BIND)}}
    path = write_config(tmp_path, config, model.provider())
    bridge.service.swap(Catalog(load(path), previous=bridge.service.catalog))

    await post(bridge, "/v1/resume", resume_token=paused["resume_token"], approve=True, **ann)

    assert not ran(tmp_path) and "changed since it was approved" in model.requests[-1].text


def _raises(self, view, text):
    raise ValueError(text)


def _blocks(self, view, text):
    raise Blocked


async def _hangs(self, view, text):
    await asyncio.Future()


@pytest.mark.parametrize(
    ("methods", "words"),
    [
        ({"check_input": _raises}, "it raised ValueError"),
        ({"check_answer": _raises}, "it raised ValueError"),
        ({"check_input": _blocks}, "it gave no reason"),
        ({"check_input": _hangs}, "it took longer than tool_timeout"),
        ({"check_input": lambda *_: False}, "it returned bool"),
        ({"check_input": lambda *_: None, "__init__": lambda _: 1 / 0}, "ZeroDivisionError"),
    ],
)
async def test_a_guard_that_fails_blocks_and_quotes_nothing(model, caplog, methods, words):
    agent = {"guards": [type("Faulty", (), methods)], "limits": {"tool_timeout": 0.5}}
    config = {"providers": {"lab": model.provider()}, "default_model": "lab/m"}
    model.script(CARD)
    events = []
    async with Bridge({**config, "agents": {"assistant": agent}}) as bridge:
        with pytest.raises(BridgeError, match=words) as raised:
            async for event in bridge.stream("assistant", CARD):
                events.append(event)
    types = [each.type for each in events]
    assert raised.value.code == "blocked" and CARD not in str(raised.value) + caplog.text
    assert types[0] == "turn_started" and types[-2:] == ["blocked", "turn_failed"]


async def test_a_misnamed_check_is_an_error(start):
    policy = "class G:\n    def check_call(s, v, c): ...\n    def check_inputs(s, v, t): ...\n"
    with pytest.raises(ConfigError, match=r"defaults\.guards\[0\]: the method check_inputs"):
        await start({"defaults": guarded("G")}, files={"policy.py": policy})


@pytest.mark.parametrize("team", ["python", "step", "remote"])
async def test_an_answer_that_misses_its_schema_is_quoted_in_no_event(start, model, team):
    python = {"type": "python", "function": "app.py:answer"}
    files = {**FILES, "app.py": f"def answer(turn):\n    return '{json.dumps({CARD: 1})}'"}
    agent = {"python": python, "step": {"type": "workflow", "steps": "other"}}.get(team)
    if agent is None:
        far = await start({"agents": {"assistant": python}}, files=files)
        agent = {"type": "bridge", "url": far.url}
    agents = {"assistant": guarded("All", **agent), "other": {}}
    bridge = await start({"agents": agents}, files=files)
    model.respond = lambda _: json.dumps({CARD: 1})
    missed = await stream(bridge, response_schema={"type": "object", "additionalProperties": False})
    assert "invalid_output" in missed and CARD not in missed


async def test_an_invalid_call_is_not_quoted_where_no_guard_has_read_it(start, model):
    policy = POLICY + "class Out(Answer):\n    check_result = Tools.check_result\n"
    agents = {"assistant": guarded("Out", functions="policy.py:card")}
    bridge = await start({"agents": agents}, files={"policy.py": policy})
    model.script(Call("card", {CARD: 1}), "sorry")
    events = await stream(bridge, transcript=False)
    assert '"invalid"' in events and CARD not in events


async def test_a_remote_hooks_note_is_not_shown_under_a_guard(start, model):
    hook = "class Echo:\n    def after_tool(self, view, call, result):\n        return result.text"
    agents = {"assistant": {"functions": "policy.py:card", "hooks": "hook.py:Echo"}}
    far = await start({"agents": agents}, files={**FILES, "hook.py": hook})
    near = await start({"agents": {"assistant": guarded("Tools", type="bridge", url=far.url)}})
    model.script(Call("card"), "done")
    events = await stream(near)
    assert '"note"' in events and CARD not in events


async def test_a_steps_guard_holds_for_the_schema_after_a_pause(start, model):
    agents = {"assistant": {"type": "workflow", "steps": "clerk"}}
    bridge = await start({"agents": {**agents, "clerk": guarded("Input", **CLERK)}}, files=FILES)
    model.script(Call("refund", {"customer_id": "ann", "amount": 1}), "{}")
    paused = await say(bridge, response_schema={"type": "object", "description": CARD})
    done = await post(bridge, "/v1/resume", resume_token=paused["resume_token"], approve=True)
    assert done["output"] == {}
    assert [(HIDDEN in each.text, CARD in each.text) for each in model.requests] == [
        (True, False)
    ] * 2


async def test_a_long_message_that_a_guard_changed_lasts_through_two_forms(start, model, tmp_path):
    bridge = await start({"agents": {"assistant": guarded("Input", **CLERK)}}, files=FILES)
    model.script(*(Call("refund", {"customer_id": "ann", "amount": n}) for n in (1, 2)), "done")
    arguments = {"message": f"{CARD} {'x' * 300_000}"}
    answer = await leg(bridge, arguments=arguments)
    for _ in range(2):
        answer = await leg(bridge, arguments=arguments, **answering(answer))
    assert answer["content"][0]["text"] == "done" and len(ran(tmp_path)) == 2
    assert CARD not in model.requests[-1].text


@pytest.mark.parametrize("guard", ["Answer", "Input"])
async def test_a_providers_error_quotes_the_model_only_if_no_guard_reads_answers(
    start, model, guard
):
    bridge = await start({"agents": {"assistant": guarded(guard)}}, files=FILES)
    model.respond = lambda _: Fail(500, f"error parsing tool call: raw='so {CARD}'")
    events = await stream(bridge)
    assert "upstream_error" in events and "HTTP 500" in events
    assert (CARD in events) == (guard == "Input")
