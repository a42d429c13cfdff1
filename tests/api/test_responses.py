import base64
import re

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.apis import ROUTES, events_of, openai_client
from tests.support.models import Break, Call, Calls, Fail, Say

EVENT = TypeAdapter(ResponseStreamEvent)
HI = {"model": "assistant", "input": "hi"}


async def streamed(bridge, **more):
    """The events, each held to the official client's types, which by itself it does not do."""
    response = await bridge.http.post("/v1/responses", json={**HI, "stream": True, **more})
    events = [EVENT.validate_python(each) for each in events_of(response)]
    assert [each.sequence_number for each in events] == list(range(len(events)))
    named = [line[7:] for line in response.text.splitlines() if line.startswith("event: ")]
    assert named == [each.type for each in events]
    return events


def kinds(events):
    return list(dict.fromkeys(each.type.removeprefix("response.") for each in events))


async def test_a_response_has_all_that_the_official_types_require(start, model):
    model.script("Hello.")

    body = (await (await start()).http.post("/v1/responses", json=HI)).json()

    response = Response.model_validate(body)
    assert (response.output_text, response.status) == ("Hello.", "completed")
    assert (response.usage.total_tokens, response.bridge["stop_reason"]) == (18, "end")


async def test_a_stream_has_the_events_of_one_message(start, model):
    model.script(Calls(Call("nothing"), text="Looking."), "Found.")

    events = await streamed(await start())

    assert kinds(events) == [
        *("created", "in_progress", "output_item.added", "content_part.added"),
        *("output_text.delta", "output_text.done", "content_part.done", "output_item.done"),
        "completed",
    ]
    assert events[-1].response.output_text == "Looking.\n\nFound."
    assert events[-1].response.id == events[0].response.id


async def test_an_answer_that_is_cut_off_is_incomplete(start, model):
    model.script(Say("It is", finish="max_tokens"))

    last = (await streamed(await start()))[-1]

    assert last.type == "response.incomplete"
    assert last.response.incomplete_details.reason == "max_output_tokens"


async def test_a_retry_in_mid_stream_never_garbles_the_answer(start, model):
    bridge = await start()
    model.script(Break("It is"), "It is raining.", Break("It is"), "Rain, today.")

    assert (await ROUTES["responses-stream"](bridge, "hi")).text == "It is raining."
    *_, error, failed = await streamed(bridge)
    assert (error.code, failed.response.status) == ("upstream_error", "failed")


async def test_an_early_failure_has_its_status_and_is_not_repeated(start, model):
    model.script(Fail(400))

    with pytest.raises(openai.InternalServerError):
        await openai_client(await start()).responses.create(**HI, stream=True)

    assert len(model.requests) == 1


async def test_a_response_can_be_sent_back_and_instructions_are_context(start, model):
    create = openai_client(await start()).responses.create
    model.script("Hello, Ada.", "Ada.")
    items = [{"role": "user", "content": "I am Ada."}]
    items += (await create(model="assistant", input=items)).output
    items += [{"type": "message", "role": "user", "content": "Who am I?"}]

    second = await create(model="assistant", input=items, instructions="Be a pirate.")

    system, first, answer, last = (each["content"] for each in model.requests[1].body["messages"])
    assert (system, answer, last) == ("Answer briefly.", "Hello, Ada.", "Who am I?")
    assert "[Context from the calling application" in str(first)
    assert "Be a pirate." in str(first)
    assert second.bridge["warnings"] == []


async def test_a_file_and_the_user_reach_the_agent(start, model):
    bridge, users = await start(), set()
    telemetry = bridge.service.telemetry
    telemetry.listeners = (*telemetry.listeners, lambda run, _: users.add(run.context.get("user")))
    data = "data:text/plain;base64," + base64.b64encode(b"Pack socks.").decode()
    content = [{"type": "input_file", "filename": "trip.txt", "file_data": data}]

    await openai_client(bridge).responses.create(
        model="assistant", input=[{"role": "user", "content": content}], user="ada"
    )

    assert 'name="trip.txt">\nPack socks.' in model.requests[0].text
    assert users == {"ada"}


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"model": None}, "model is missing"),
        ({"input": None}, "input must be text"),
        ({"input": " "}, "empty"),
        ({"input": []}, "must end with"),
        ({"input": [7]}, "must end with"),
        ({"input": [{"role": "assistant", "content": "hi"}]}, "must end with"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "`store` is false"),
        ({"conversation": "conv_1"}, "Send the earlier items"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format"),
    ],
)
async def test_a_bad_request_is_explained_in_openais_shape(start, change, told):
    response = await (await start()).http.post("/v1/responses", json=HI | change)

    error = response.json()["error"]
    assert (response.status_code, error["type"]) == (400, "invalid_request_error")
    assert told in error["message"]


KEEPS = {"agents": {"assistant": {"keep_session": True}, "plain": {}}}


async def test_previous_response_id_goes_on_from_the_id_that_a_stream_opens_with(start, model):
    bridge = await start(KEEPS)
    create = openai_client(bridge).responses.create
    model.script("Hello, Ada.", "Noted.", "Ada.")
    first = await create(model="assistant", input="I am Ada.")
    opening, *_ = await streamed(bridge, input="I row.", previous_response_id=first.id)
    items = [
        {"type": "function_call_output", "call_id": "c1", "output": "sleet"},
        {"role": "user", "content": [{"type": "input_text", "text": "Who am I?"}]},
    ]

    last = await create(
        model="assistant",
        input=items,
        instructions="Be a pirate.",
        previous_response_id=opening.response.id,
    )

    *earlier, asked = (each["content"] for each in model.requests[2].body["messages"])
    assert earlier == ["I am Ada.", "Hello, Ada.", "I row.", "Noted."]
    assert re.fullmatch(r"\[Context.*Be a pirate.*sleet.*Who am I\?", asked, re.DOTALL)
    assert (last.output_text, last.bridge["warnings"]) == ("Ada.", [])


@pytest.mark.parametrize(
    ("change", "status", "told"),
    [
        ({"model": "plain"}, 400, "keep_session"),
        ({"previous_response_id": "resp_0123"}, 404, "no conversation"),
        ({"previous_response_id": "resp_"}, 400, "must be the id"),
        ({"previous_response_id": "resp_null"}, 400, "must be the id"),
        ({"input": [{"role": "assistant", "content": "hi"}]}, 400, "only what is new"),
    ],
)
async def test_previous_response_id_never_starts_afresh(start, model, change, status, told):
    bridge = await start(KEEPS)
    first = (await bridge.http.post("/v1/responses", json=HI)).json()

    body = HI | {"previous_response_id": first["id"], "instructions": "Be a pirate."} | change
    response = await bridge.http.post("/v1/responses", json=body)

    assert (response.status_code, len(model.requests)) == (status, 1)
    assert told in response.json()["error"]["message"]
