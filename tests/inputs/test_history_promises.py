"""History loses no image, and costs no more for being sent as text."""

import json

import pytest

from tests.support.commands import PNG, TOOLS, with_tools
from tests.support.models import APIS

DREW = {"role": "assistant", "content": "I drew this.", "images": [{"data": PNG}]}
CALL = {"id": "c1", "name": "save", "input": {"text": "x"}}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "stored"}
LABEL = "[Images that the assistant gave, not the user]"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "entries",
    [[DREW], [DREW | {"content": ""}], [DREW | {"tool_calls": [CALL]}, RESULT]],
    ids=["with text", "alone", "with a call"],
)
async def test_an_assistants_images_reach_the_model(start, model, api, entries):
    bridge = await start(with_tools(), files=TOOLS, api=api)
    answer = await bridge.send("Whose?", history=[{"role": "user", "content": "Draw."}, *entries])
    [seen] = model.requests
    assert (seen.images, answer.turn.get("warnings", [])) == ([PNG], [])
    places = [seen.text.index(text) for text in (entries[0]["content"], LABEL, "Whose?")]
    assert places == sorted(places)


async def test_an_assistants_bad_image_leaves_no_label(start, model):
    answer = await (await start()).send(history=[DREW | {"images": ["cat.png"]}])
    assert "left out" in answer.turn["warnings"][0]
    assert "I drew this." in model.requests[0].text and LABEL not in model.requests[0].text


def zeros(count):
    return "[" + "0," * count + "0]"


SPREAD = [{"role": "user", "content": "hi", "images": f'[{{"x":{zeros(300_000)}}}]'}] * 4
TEXTS = {
    "history": {"history": f'[{{"role":"user","content":"hi","x":{zeros(1_000_000)}}}]'},
    "entries": {"history": [f'{{"role":"user","content":"hi","x":{zeros(300_000)}}}'] * 4},
    "entries' images": {"history": SPREAD},
    "images": {"images": f'[{{"x":{zeros(1_000_000)}}}]'},
}


@pytest.mark.parametrize("name", TEXTS)
async def test_escaped_commas_count_as_others_do(start, model, name):
    body = json.dumps({"message": "hi", **TEXTS[name]}).replace("0,", "0\\u002c")
    response = await (await start()).http.post(
        "/v1/agents/assistant/messages", content=body, headers={"Content-Type": "application/json"}
    )
    assert (response.status_code, model.requests) == (413, [])
    assert "1,000,000 commas and brackets within text" in response.text
