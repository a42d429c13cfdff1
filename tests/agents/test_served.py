"""Both kinds of remote agent, through the real server."""

import pytest

from tests.agents.caller import PNG, Gate
from tests.support.agent_zero import agent_zero
from tests.support.documents import file, pdf
from tests.support.hermes import hermes_dashboard
from tests.support.models import Call, Events, Raw
from tests.support.waiting import until


class Far:
    """One way to script and inspect either stand-in."""

    def __init__(self, stand_in):
        self.stand_in, self.settings = stand_in, stand_in.settings
        self.prompts = []

    def says(self, text):
        async def respond(received):
            self.prompts.append(getattr(received, "text", received))
            return text

        self.stand_in.respond = respond


@pytest.fixture(params=[agent_zero, hermes_dashboard])
async def far(request):
    async with request.param() as stand_in:
        yield Far(stand_in)


async def test_it_answers_and_shows_in_health_readiness_and_metrics(far, start):
    far.says("A red dot.")
    wrong = far.settings(token="wrong-token")
    bridge = await start({"agents": {"far": far.settings(), "wrong": wrong}})
    history = [{"role": "user", "content": "I am Ada."}]
    answer = await bridge.send("", agent="far", history=history, images=[{"data": PNG.data}])
    assert (answer.text, answer.turn["model"]) == ("A red dot.", wrong["type"])
    assert (await bridge.send(agent="wrong")).error["code"] == "upstream_error"

    async def probed():
        agents = (await bridge.health())["agents"]
        found = [agents[name]["dependencies"][0] for name in ("far", "wrong")]
        return [(each["kind"], each["status"]) for each in found] == [
            ("remote_agent", "ok"),
            ("remote_agent", "error"),
        ]

    await until(probed)
    assert await bridge.answers("/agents/far/ready")
    assert not await bridge.answers("/agents/wrong/ready")
    assert await bridge.metric("bridge_turns_total", agent="far", outcome="ok") == 1
    await until(lambda: bridge.metric("bridge_dependency_up", kind="remote_agent", name="far"))


async def test_a_persona_wraps_it_and_guesses_the_pose(far, start):
    far.says("I am so sorry, the gate is shut.")
    persona = {"name": "Porter", "poses": ["neutral", "sorry"]}
    bridge = await start({"agents": {"far": far.settings(persona=persona)}})
    answer = await bridge.send(agent="far")
    assert answer.structured == {"message": "I am so sorry, the gate is shut.", "pose": "sorry"}
    assert far.prompts[0].startswith("<operator_instructions>\nYou are Porter.")


async def test_the_chat_route_reaches_it_with_the_callers_token(far, start):
    far.says('{"message": "Come in.", "pose": "engaged"}')
    url, kind = far.stand_in.url, far.settings()["type"].replace("_zero", "0")
    bridge = await start({"chat_api": {"enabled": True, "allow_endpoints": [url]}})

    async def chat(key):
        models = {"light": {"endpoint": url, "mcp_key": key}}
        body = {"message": "Hi", "agent": {"name": "Porter", "agent_type": kind}, "models": models}
        return await bridge.http.post("/v1/agent/chat", json=body)

    answer = (await chat(far.stand_in.token)).json()
    assert (answer["message"], answer["pose"]) == ("Come in.", "engaged")
    refused = await chat("wrong/../token\n")
    assert refused.status_code == 502 and "wrong" not in refused.text


async def test_it_serves_as_a_sub_agent(far, start, model):
    far.says("Forty-two.")
    model.script(Call("ask_far", {"message": "How many?"}), "It says 42.")
    agents = {"assistant": {"subagents": ["far"]}, "far": far.settings(expose=False)}
    assert (await (await start({"agents": agents})).send()).text == "It says 42."
    assert far.prompts == ["How many?"]
    assert "Forty-two." in model.requests[-1].text


async def test_a_schema_is_asked_for_and_checked(far, start):
    far.says('Here:\n```json\n{"city": "Oslo"}\n```')
    own = {"type": "object", "required": ["city"]}
    bridge = await start({"agents": {"far": far.settings(output_schema=own)}})
    answer = await bridge.send(agent="far")
    assert (answer.text, answer.structured) == ('{"city":"Oslo"}', {"city": "Oslo"})
    answer = await bridge.send(agent="far", response_schema=own | {"required": ["land"]})
    assert answer.error["code"] == "invalid_output"
    assert ['["city"]' in far.prompts[0], '["land"]' in far.prompts[1]] == [True, True]


async def test_a_silent_agent_times_out(far, start):
    far.stand_in.respond = Gate()
    bridge = await start({"agents": {"far": far.settings(limits={"timeout": 0.3})}})
    assert (await bridge.send(agent="far")).error["code"] == "timeout"


async def test_a_continuation_crosses_replicas_but_a_sub_agent_keeps_none(zero, start, model):
    agents = {"assistant": {"subagents": ["zero"]}, "zero": zero.settings(keep_session=True)}
    config = {
        "agents": agents,
        "server": {"secret": "a secret that the replicas share, long enough"},
    }
    one, other = await start(config), await start(config)
    first = await one.send("I am Ada.", agent="zero")
    await other.send("Who am I?", agent="zero", continuation=first.turn["continuation"])
    model.script(Call("ask_zero", {"message": "Anything?"}))
    await one.send()
    assert zero.prompts[-1] == "Anything?"
    assert [chat.messages for chat in zero.chats.values()] == [["I am Ada.", "Who am I?"]]


def chunk(delta, finish=None, **more):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more}


async def test_the_failures_of_hermes_as_a_chat_provider_are_not_answers(start, model):
    progress = b'event: hermes.tool.progress\ndata: {"tool": "terminal", "status": "running"}\n\n'

    def gateway(text, finish):
        def reply(request):
            if not request.body.get("stream"):
                message = {"role": "assistant", "content": text}
                return Raw({"choices": [{"index": 0, "message": message, "finish_reason": finish}]})
            rest = Events(chunk({"content": text}), chunk({}, finish), "[DONE]")
            return Raw(progress + rest.body, content_type=rest.content_type)

        return reply

    bridge = await start({"providers": {"lab": {"max_retries": 0}}})
    model.script(gateway("Done.", "stop"), gateway("API call failed", "error"))
    assert (await bridge.send()).text == "Done."
    assert (await bridge.send()).error["code"] == "upstream_error"
    assert len(model.requests) == 2


async def test_it_gets_a_file_as_text(far, start):
    far.says("Read.")
    bridge = await start({"agents": {"far": far.settings()}})
    files = [file("a.pdf", pdf("Sales rose.", ""))]
    answer = await bridge.send("Sum up", agent="far", files=files)
    assert 'Sum up\n\n<attached_file name="a.pdf">\n[Page 1]\nSales rose.' in far.prompts[0]
    assert '1 page(s) of "a.pdf" have no text' in answer.turn["warnings"][0]
