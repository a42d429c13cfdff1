"""One way to take a turn through each API, so that a scenario can run against all of them."""

import json
from dataclasses import dataclass
from functools import partial

import openai

from tests.support.bridge import LEGACY, MODERN


@dataclass
class Outcome:
    text: str | None = None
    fields: dict | None = None
    code: str | None = None  # of a failure
    message: str | None = None


def events_of(response):
    lines = response.content.splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


async def over_mcp(era, bridge, message, agent="assistant", key=None, **arguments):
    answer = await bridge.send(message, agent=agent, era=era, key=key, **arguments)
    if answer.is_error:
        assert answer.text.startswith(answer.error["code"] + ": ")
        return Outcome(code=answer.error["code"], message=answer.text)
    return Outcome(answer.text, answer.turn)


async def over_rest(stream, bridge, message, agent="assistant", key=None, **arguments):
    body = {"message": message, "stream": stream, **arguments}
    response = await bridge.http.post(
        f"/v1/agents/{agent}/messages", json=body, headers=bearer(key)
    )
    last = events_of(response)[-1] if stream and response.is_success else response.json()
    if "error" in last:
        return Outcome(code=last["error"]["code"], message=last["error"]["message"])
    return Outcome(last["text"], last)


def openai_client(bridge, key=None):
    return openai.AsyncOpenAI(
        base_url=f"{bridge.url}/v1", api_key=key or "-", http_client=bridge.http
    )


async def over_openai(
    stream,
    bridge,
    message,
    agent="assistant",
    key=None,
    history=(),
    images=(),
    response_schema=None,
):
    urls = [f"data:image/png;base64,{image['data']}" for image in images]
    content = [{"type": "text", "text": message}]
    content += [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    request = {"model": agent, "messages": [*history, {"role": "user", "content": content}]}
    if response_schema:
        named = {"name": "answer", "schema": response_schema}
        request["response_format"] = {"type": "json_schema", "json_schema": named}
    try:
        reply = await openai_client(bridge, key).chat.completions.create(**request, stream=stream)
        if not stream:
            return Outcome(reply.choices[0].message.content, reply.bridge)
        async with reply:
            chunks = [chunk async for chunk in reply]
    except openai.APIError as error:
        return Outcome(code=error.code, message=error.body["message"])
    return Outcome(
        "".join(each.choices[0].delta.content or "" for each in chunks), chunks[-1].bridge
    )


async def over_responses(
    stream,
    bridge,
    message,
    agent="assistant",
    key=None,
    history=(),
    images=(),
    response_schema=None,
):
    urls = [f"data:image/png;base64,{image['data']}" for image in images]
    content = [{"type": "input_text", "text": message}]
    content += [{"type": "input_image", "image_url": url} for url in urls]
    request = {"model": agent, "input": [*history, {"role": "user", "content": content}]}
    if response_schema:
        form = {"type": "json_schema", "name": "answer", "schema": response_schema}
        request["text"] = {"format": form}
    try:
        reply = await openai_client(bridge, key).responses.create(**request, stream=stream)
        if not stream:
            return Outcome(reply.output_text, reply.bridge)
        async with reply:
            events = [event async for event in reply]
    except openai.APIError as error:
        return Outcome(code=error.code, message=error.body["message"])
    deltas = [each.delta for each in events if each.type == "response.output_text.delta"]
    assert events[-1].response.output_text == "".join(deltas)
    return Outcome("".join(deltas), events[-1].response.bridge)


ROUTES = {
    "mcp": partial(over_mcp, MODERN),
    "mcp-legacy": partial(over_mcp, LEGACY),
    "rest": partial(over_rest, False),
    "rest-stream": partial(over_rest, True),
    "openai": partial(over_openai, False),
    "openai-stream": partial(over_openai, True),
    "responses": partial(over_responses, False),
    "responses-stream": partial(over_responses, True),
}
