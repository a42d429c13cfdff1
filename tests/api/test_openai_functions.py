"""Forced functions, and conversations that end with a tool's result, on both OpenAI routes."""

import json
from functools import partial

import openai
import pytest

from tests.support.apis import openai_client
from tests.support.models import Call, Calls, Say

HI = [{"role": "user", "content": "hi"}]


def with_place(key, kind):
    """Two of these define the same name differently, as Pydantic's schemas may."""
    place = {"type": "object", "properties": {key: {"type": kind}}, "required": [key]}
    properties = {"at": {"$ref": "#/$defs/Place"}, "next": {"$ref": "#"}}
    return {
        "type": "object",
        "properties": properties,
        "required": ["at"],
        "$defs": {"Place": place},
    }


CITY = {"name": "city", "description": "Name a city.", "parameters": with_place("name", "string")}
ROOM = {"name": "room", "parameters": with_place("number", "integer")}
OSLO = {"at": {"name": "Oslo"}}


async def chat(stream, bridge, functions, choice):
    """Gives the text and the calls."""
    tools = [{"type": "function", "function": each} for each in functions]
    choice = {"type": "function", "function": choice} if isinstance(choice, dict) else choice
    request = {"model": "assistant", "messages": HI, "tools": tools, "tool_choice": choice}
    completions = openai_client(bridge).chat.completions
    if stream:
        async with completions.stream(**request) as events:
            await events.until_done()
            [answer] = events.current_completion_snapshot.choices
    else:
        [answer] = (await completions.create(**request)).choices
    calls = [each.function for each in answer.message.tool_calls or ()]
    assert (answer.finish_reason == "tool_calls") == bool(calls)
    return answer.message.content or "", [(each.name, json.loads(each.arguments)) for each in calls]


async def responses(stream, bridge, functions, choice):
    tools = [{"type": "function", **each} for each in functions]
    choice = {"type": "function", **choice} if isinstance(choice, dict) else choice
    request = {"model": "assistant", "input": HI, "tools": tools, "tool_choice": choice}
    if stream:
        async with openai_client(bridge).responses.stream(**request) as events:
            answer = [event async for event in events][-1].response
    else:
        answer = await openai_client(bridge).responses.create(**request)
    calls = [each for each in answer.output if each.type == "function_call"]
    return answer.output_text, [(each.name, json.loads(each.arguments)) for each in calls]


@pytest.fixture(params=["chat", "chat-stream", "responses", "responses-stream"])
async def ask(request, start):
    route = chat if request.param.startswith("chat") else responses
    return partial(route, request.param.endswith("stream"), await start())


async def test_a_forced_function_is_a_schema_and_is_answered_as_a_call(ask, model):
    model.script(Calls(Call("nothing"), text="Looking."), '{"at": 7}', json.dumps(OSLO))
    assert await ask([ROOM, CITY], {"name": "city"}) == ("", [("city", OSLO)])
    assert "Name a city." in model.requests[0].text

    model.script(json.dumps(OSLO), "{}", "Hello.")
    assert await ask([CITY], "required") == ("", [("city", OSLO)])
    assert await ask([{"name": "ping"}], "required") == ("", [("ping", {})])
    assert await ask([CITY], "auto") == ("Hello.", [])


async def test_among_several_the_model_chooses_and_is_held_to_that_ones_schema(ask, model):
    rooms = {"at": {"number": 1}, "next": {"at": {"number": 2}}}
    model.script(json.dumps({"room": rooms | {"next": OSLO}}), json.dumps({"room": rooms}))

    assert await ask([CITY, ROOM], "required") == ("", [("room", rooms)])


async def test_a_refusal_is_no_call(start, model):
    bridge = await start()
    for stream in (False, True):
        model.script(Say("No.", finish="refusal"))
        text, calls = await responses(stream, bridge, [CITY], "required")
        assert (text[:3], calls) == ("No.", [])


@pytest.mark.parametrize(
    ("functions", "choice", "told"),
    [
        ([CITY], {"name": "town"}, "'town', which is not in tools"),
        ([{"parameters": {}}], "required", "has no name"),
        ([{"name": "f", "parameters": [1]}], "required", "must be a JSON Schema object"),
        ([{"name": "f", "parameters": {"type": "thing"}}], "required", "response_schema"),
        ([{"name": f"f{n}"} for n in range(129)], "required", "at most 128"),
    ],
)
async def test_a_function_that_cannot_be_called_is_explained(start, functions, choice, told):
    with pytest.raises(openai.BadRequestError, match=told):
        await chat(False, await start(), functions, choice)


async def test_a_conversation_may_end_with_a_tools_result(start, model):
    client, function = openai_client(await start()), {"name": "weather", "arguments": "{}"}
    messages = [
        {
            "role": "assistant",
            "tool_calls": [{"id": "c1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "sleet"},
    ]
    items = [
        {"type": "function_call", "call_id": "c1", **function},
        {"type": "function_call_output", "call_id": "c1", "output": "sleet"},
    ]

    first = await client.chat.completions.create(model="assistant", messages=HI + messages)
    second = await client.responses.create(model="assistant", input=HI + items)

    assert first.bridge["warnings"] == second.bridge["warnings"] == []
    assert model.requests[0].body["messages"] == model.requests[1].body["messages"]
    assert "[Result of weather]\nsleet" in model.requests[0].text
