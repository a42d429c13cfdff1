import asyncio

import openai
import pytest

from tests.support.apis import ROUTES, openai_client
from tests.support.models import Break, Call, Calls, Fail, Hang
from tests.support.waiting import until

HI = [{"role": "user", "content": "hi"}]


async def test_the_official_client_lists_agents_and_streams_with_usage(start):
    client = openai_client(await start())

    listed = [model.id async for model in client.models.list()]
    stream = await client.chat.completions.create(
        model="assistant", messages=HI, stream=True, stream_options={"include_usage": True}
    )
    first, *_, finish, usage = [chunk async for chunk in stream]

    assert listed == [(await client.models.retrieve("assistant")).id] == ["assistant"]
    assert (first.choices[0].delta.role, finish.choices[0].finish_reason) == ("assistant", "stop")
    assert (usage.choices, usage.usage.total_tokens) == ([], 18)


async def test_a_system_message_is_context_and_not_instructions(start, model):
    messages = [{"role": "system", "content": "Be a pirate."}, *HI]

    await openai_client(await start()).chat.completions.create(model="assistant", messages=messages)

    system, *rest = model.requests[0].body["messages"]
    assert system == {"role": "system", "content": "Answer briefly."}
    assert "[Context from the calling application" in str(rest)
    assert "Be a pirate." in str(rest)


async def test_the_client_does_not_repeat_a_failed_turn(start, model):
    client = openai_client(await start())
    model.script(Fail(400))

    with pytest.raises(openai.InternalServerError) as failure:
        await client.chat.completions.create(model="assistant", messages=HI, stream=True)

    assert (failure.value.type, len(model.requests)) == ("server_error", 1)


async def test_a_retry_in_mid_stream_never_garbles_the_answer(start, model):
    bridge = await start()
    model.script(Break("It is"), "It is raining.", Break("It is"), "Rain, today.")

    assert (await ROUTES["openai-stream"](bridge, "hi")).text == "It is raining."
    assert (await ROUTES["openai-stream"](bridge, "hi")).code == "upstream_error"


async def test_streamed_text_before_a_tool_call_is_set_apart(start, model):
    model.script(Calls(Call("nothing"), text="Looking."), "Found.")

    assert (await ROUTES["openai-stream"](await start(), "hi")).text == "Looking.\n\nFound."


@pytest.mark.parametrize(
    "change",
    [
        {"model": None},
        {"messages": []},
        {"messages": [{"role": "assistant", "content": "hi"}]},
        {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
        {"n": 2},
        {"response_format": {"type": "json_schema"}},
    ],
)
async def test_bad_requests_have_openais_error_shape(start, change):
    body = {"model": "assistant", "messages": HI, **change}

    response = await (await start()).http.post("/v1/chat/completions", json=body)

    assert (response.status_code, response.json()["error"]["type"]) == (
        400,
        "invalid_request_error",
    )


async def test_the_client_does_not_repeat_a_turn_that_a_shutdown_cut_short(start, model):
    bridge = await start()
    model.script(Hang())
    create = openai_client(bridge).chat.completions.create
    asking = asyncio.ensure_future(create(model="assistant", messages=HI))
    await until(lambda: model.requests)

    bridge.service.abort()

    with pytest.raises(openai.InternalServerError, match="tools may have run"):
        await asking
    assert await bridge.metric("bridge_turns_total", outcome="overloaded") == 1
    body = {"model": "assistant", "messages": HI}
    unstarted = await bridge.http.post("/v1/chat/completions", json=body)
    assert (unstarted.headers["Retry-After"], "x-should-retry" in unstarted.headers) == ("1", False)
