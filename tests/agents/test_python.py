"""`type: python`, through the server."""

import base64
import io
import json

import pytest
from PIL import Image

from bridge import Bridge, ConfigError
from tests.support.apis import ROUTES
from tests.support.bridge import messages_of
from tests.support.models import Call

SHAPES = {
    "def": "def answer(turn): return 'Hello ' + turn.message",
    "async def": "async def answer(turn): return 'Hello ' + turn.message",
    "generator": "def answer(turn): yield from ('Hello ', '', turn.message)",
    "async generator": "async def answer(turn):\n yield 'Hello '\n yield turn.message",
}


def small_png():
    Image.new("RGB", (2, 2)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.fixture
def serve(start):
    def serve(code, **settings):
        agent = {"type": "python", "function": "app.py:answer", **settings}
        return start({"agents": {"assistant": agent}}, files={"app.py": code})

    return serve


@pytest.mark.parametrize("shape", SHAPES)
async def test_every_shape_of_function_answers_on_every_route(serve, shape):
    bridge = await serve(SHAPES[shape])
    for ask in ROUTES.values():
        assert (await ask(bridge, "Ada")).text == "Hello Ada"
    assert (await bridge.health())["status"] == "ok"


async def test_what_a_generator_yields_is_streamed(serve):
    bridge, body = await serve(SHAPES["generator"]), {"message": "Ada", "stream": True}
    events = messages_of(await bridge.http.post("/v1/agents/assistant/messages", json=body))
    assert [each["text"] for each in events if each["event"] == "text_delta"] == ["Hello ", "Ada"]


async def test_it_is_given_the_history_and_the_images(serve):
    code = "import json\ndef answer(turn): return json.dumps([turn.history, turn.images])"
    history, image = [{"role": "human", "content": "earlier"}], small_png()
    answer = await (await serve(code)).send(history=history, images=[image])
    assert json.loads(answer.text) == [
        [{"role": "user", "content": "earlier"}],
        [{"data": image, "mime_type": "image/png"}],
    ]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("raise ValueError('no graph')", "ValueError: no graph"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("return {'a': 1}", "gave dict, and must return or yield text"),
        ("return ''", "empty answer"),
        ("\n while True: yield 'x' * 1000", "more than 1,000,000 characters"),
    ],
)
async def test_what_goes_wrong_is_an_upstream_error(serve, body, said):
    answer = await (await serve(f"def answer(turn): {body}")).send()
    assert answer.error["code"] == "upstream_error" and said in answer.text


async def test_the_deadline_and_the_schema_hold(serve):
    code = (
        "import time\ndef answer(turn):\n time.sleep(turn.message == 'slow')\n return turn.message"
    )
    bridge = await serve(code, limits={"timeout": 0.5})
    schema = {"type": "object", "required": ["a"]}
    assert (await bridge.send("slow")).error["code"] == "timeout"
    assert (await bridge.send('{"a": 1}', response_schema=schema)).structured == {"a": 1}
    assert (await bridge.send("{}", response_schema=schema)).error["code"] == "invalid_output"


async def test_it_can_be_a_subagent(start, model):
    agents = {
        "assistant": {"subagents": ["graph"]},
        "graph": {"type": "python", "function": "app.py:answer"},
    }
    bridge = await start({"agents": agents}, files={"app.py": SHAPES["def"]})
    model.script(Call("ask_graph", {"message": "Ada"}), "done")
    await bridge.send()
    assert model.requests[-1].text.endswith("Hello Ada")


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ({}, "function: is missing or empty. This python agent needs it"),
        ({"function": lambda: ""}, "must be a function of one argument"),
        ({"function": "nowhere.py:answer"}, "there is no file"),
        ({"function": "a.py:b", "model": "ollama/m"}, "does not apply to an agent of type python"),
    ],
)
async def test_a_mistake_names_its_key(agent, said):
    with pytest.raises(ConfigError, match=said):
        async with Bridge({"agents": {"graph": {"type": "python", **agent}}}):
            pass
