"""From a failure to its line in the log, and from there to the same turn again."""

import base64
import io
import json
import random

from PIL import Image

from tests.drills.load import ROUTES, request
from tests.support.bridge import messages_of
from tests.support.models import KEY, Fail
from tests.support.waiting import until

PRIVATE = "my-private-words"
MESSAGES = "/v1/agents/assistant/messages"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def picture(side):
    file = io.BytesIO()
    Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side**2)).save(file, "PNG")
    return {"data": base64.b64encode(file.getvalue()).decode(), "mime_type": "image/png"}


def logged(bridge, message):
    lines = [json.loads(line) for line in bridge.log().split("\n")[:-1] if line.startswith("{")]
    return [line for line in lines if line["message"] == message]


async def test_a_failure_names_its_turn_on_every_api_and_the_log_its_cause(spawn, model):
    config = {"agents": {"assistant": {"generate": True}}, "chat_api": {"enabled": True}}
    bridge = await spawn(config)
    model.respond = lambda _: Fail(400, PRIVATE)
    requests = [request(route, "assistant", PRIVATE) for route in ROUTES]
    requests.append(("/v1/agents/assistant/generate", {}, {"prompt": PRIVATE}))
    requests.append(("/v1/agent/chat", {}, {"message": PRIVATE}))
    ids = []
    for path, headers, body in requests:
        last = messages_of(await bridge.http.post(path, json=body, headers=headers))[-1]
        error = last["result"]["_meta"]["bridge/error"] if path == "/mcp" else last["error"]
        ids.append(error["turn_id"])
    model.respond = lambda _: json.dumps({"n": PRIVATE})
    await bridge.send(response_schema=SCHEMA)
    await bridge.send(**{f"history-{PRIVATE}": ["x"]})

    await until(lambda: len(logged(bridge, "turn_failed")) == len(ids) + 2)
    *refused, mismatched, misspelt = logged(bridge, "turn_failed")
    assert [line["turn_id"] for line in refused] == ids
    assert {line["cause"] for line in refused} == {"lab/m: HTTP 400 […]"}
    assert mismatched["cause"].startswith("the answer from lab/m ")
    assert misspelt["cause"] == "unknown argument […]"
    assert PRIVATE not in bridge.log()


async def test_a_turn_is_replayed_from_the_log_or_the_trace(spawn, model, tmp_path):
    bridge = await spawn({"logging": {"content": True}, "traces": {"dir": "traces"}})
    model.respond = lambda _: '{"result": []}'
    history = [
        {"role": "user", "content": "long " * 5000, "images": [picture(8)]},
        {"role": "assistant", "tool_calls": [{"id": "c1", "name": "find", "input": {"q": [1]}}]},
        {"role": "tool", "tool_call_id": "c1", "content": "none", "is_error": True},
    ]
    options = {"history": history, "images": [picture(9)], "response_schema": {"type": "array"}}
    answer = await bridge.send("line\n🙂 " * 2000, conversation_id="7", **options)
    (line,) = await until(lambda: logged(bridge, "request"), 5)

    assert (await bridge.http.post(MESSAGES, json=line["arguments"])).is_success

    assert line["turn_id"] == answer.turn["turn_id"]
    for part in ("messages", "response_format"):
        assert model.requests[1].body[part] == model.requests[0].body[part]
    assert line["arguments"]["response_schema"] == options["response_schema"]
    (trace,) = await until(lambda: list((tmp_path / "traces").glob("*.jsonl")))
    started = json.loads(
        await until(lambda: trace.read_bytes().rpartition(b"\n")[0].split(b"\n")[0])
    )
    assert started["arguments"] == line["arguments"]


async def test_a_recorded_request_has_no_secret_and_says_when_it_is_clipped(spawn, model):
    bridge = await spawn({"logging": {"content": True}})
    await bridge.send(f"{KEY} and a-forwarded-token", key="a-forwarded-token")
    await bridge.send("x" * 3_000_000)

    await until(lambda: len(logged(bridge, "request")) == 2, 5)
    whole, clipped = logged(bridge, "request")
    assert (whole["arguments"], "clipped" in whole) == ({"message": "[secret] and [secret]"}, False)
    assert (len(clipped["arguments"]["message"]), clipped["clipped"]) == (4000, True)
