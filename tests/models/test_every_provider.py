"""One set of scenarios against every provider's strict mode: as a built-in, and as a stranger."""

import pytest

from bridge.config.providers import BUILT_IN
from tests.models.test_answers import picture
from tests.support.lab import CITY
from tests.support.model_providers import STRICT
from tests.support.models import KEY, TYPES, Call, Calls, Fail, Say
from tests.support.tool_calls import results_in

# Anthropic takes no such name for a property.
TOOLS = {"tools.py": "def rows(größe: int) -> str:\n    'List rows.'\n    return f'{größe} rows'\n"}
HISTORY = [
    {"role": "user", "content": "List them."},
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "toolu_01A09q90qw", "name": "rows", "input": {"größe": 1}}],
    },
    {"role": "tool", "tool_call_id": "toolu_01A09q90qw", "content": "1 rows"},
]


def rows(seen, size):
    """A call of the tool, by whatever name the model was given for its parameter."""
    tool = seen.body["tools"][0].get("function") or seen.body["tools"][0]
    [name] = (tool.get("parameters") or tool["input_schema"])["properties"]
    return Call("rows", {name: size})


async def a_plain_answer_with_its_usage(bridge, model):
    model.script(Say("Hello."))
    answer = await bridge.send()
    usage = answer.turn["usage"]
    assert (answer.text, usage["input_tokens"], usage["output_tokens"]) == ("Hello.", 11, 7)


async def calls_in_two_steps(bridge, model):
    model.script(
        lambda seen: Calls(rows(seen, 2), rows(seen, 3), thinking="hm"),
        lambda seen: Calls(rows(seen, 4), text="One more."),
        "Done.",
    )
    answer = await bridge.send(transcript=True)
    assert results_in(answer) == [("2 rows", False), ("3 rows", False), ("4 rows", False)]
    assert answer.text == "Done."


async def history_from_another_provider(bridge, model):
    image = {"data": picture().data, "mime_type": "image/png"}
    history = [*HISTORY[:2], HISTORY[2] | {"images": [image]}]
    assert (await bridge.send("And now?", history=history)).text == "ok"
    seen = model.requests[-1]
    assert ("1 rows" in seen.text, len(seen.images)) == (True, 1)


async def calls_that_another_model_made_before_a_fallback(bridge, model):
    strict, model.strict = model.strict, None

    def fail(_):
        model.strict = strict
        return Fail(400)

    model.script(Call("rows", {"größe": 5}), fail, "Five.")
    assert (await bridge.send(agent="second")).text == "Five."
    assert "5 rows" in model.requests[-1].text


async def a_structured_answer(bridge, model):
    model.script('{"city": "Rio"}')
    answer = await bridge.send(agent="bare", response_schema=CITY)
    assert (answer.text, answer.turn.get("warnings", [])) == ('{"city":"Rio"}', [])


SCENARIOS = (
    a_plain_answer_with_its_usage,
    calls_in_two_steps,
    history_from_another_provider,
    calls_that_another_model_made_before_a_fallback,
    a_structured_answer,
)


def config(model, provider, strict, declared):
    with_tools = {"functions": ["tools.py:rows"], "instructions": "Be brief."}
    return {
        "providers": {"first": model.provider("chat"), **declared},
        "models": {"main": {"model": f"{provider}/{strict.model}", "max_output_tokens": 500}},
        "default_model": "main",
        "agents": {
            "assistant": with_tools,
            "second": with_tools | {"model": ["first/m", "main"]},
            "bare": {},
        },
    }


@pytest.mark.parametrize("name", [name for name, each in STRICT.items() if each.like])
async def test_a_built_in_needs_only_its_variables(start, model, monkeypatch, name):
    strict, model.strict = STRICT[name], name
    row = BUILT_IN[strict.like]
    monkeypatch.setenv(
        row.url_variable,
        model.url if name.split()[0] in ("azure", "bedrock") else f"{model.url}/v1",
    )
    monkeypatch.setenv(row.key_variable or "UNUSED_KEY", KEY)
    on_chat = {strict.like: {"type": TYPES["chat"], "like": strict.like}}
    declared = on_chat if name.endswith("on chat") else {}
    bridge = await start(config(model, strict.like, strict, declared), files=TOOLS)
    for scenario in SCENARIOS:
        await scenario(bridge, model)
        assert model.rejections == [], scenario.__name__
    last = model.requests[-1]
    assert last.api == strict.api
    assert last.headers.get("Authorization") == (row.key_variable and f"Bearer {KEY}")


@pytest.mark.parametrize(
    "name", [n for n, each in STRICT.items() if each.check.__name__ != "nothing"]
)
async def test_a_stranger_is_adapted_to_once(start, model, name):
    strict, model.strict = STRICT[name], name
    bridge = await start(config(model, "lab", strict, {}), api=strict.api, files=TOOLS)
    for scenario in SCENARIOS:
        await scenario(bridge, model)
    assert model.rejections or name == "groq"  # which refuses only what it is never sent
    model.rejections.clear()
    for scenario in SCENARIOS:
        await scenario(bridge, model)
