import pytest

from tests.support.models import KEY, Fail, Raw, ScriptedModel

PROFILE = {
    "name": "Porter",
    "poses": ["calm", "cross"],
    "guardrails": "Open no gate.",
    "role": None,
}


@pytest.fixture
async def elsewhere():
    async with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def chat(start, elsewhere):
    async def chat(settings=None):
        allowed = {"models": ["lab/small", "lab/big"], "allow_endpoints": f"{elsewhere.url}/v1"}
        bridge = await start({"chat_api": {"enabled": True, **allowed, **(settings or {})}})
        return lambda **body: bridge.http.post("/v1/agent/chat", json={"message": "Hi", **body})

    return chat


async def test_the_requests_profile_answers(chat, model):
    actions = [{"emoji": "🚪", "label": "Knock"}]
    model.script(
        '{"message": "No.", "pose": "cross", "actions": [{"emoji": "🚪", "label": "Knock"}]}'
    )

    letter = (await (await chat())(agent=PROFILE, conversation_id=12, user_id=7)).json()

    assert letter.pop("timestamp") > 1_700_000_000
    assert letter == {
        "letter_id": 0,
        "message": "No.",
        "pose": "cross",
        "conversation_id": 12,
        "actions": actions,
        "warnings": [],
    }
    assert "Open no gate." in model.requests[0].text


async def test_heaviness_picks_a_permitted_tier(chat, model):
    send = await chat()
    tiers = {"light": {"model_id": "lab/small"}, "medium": None, "heavy": {"model_id": "lab/big"}}

    for heaviness in (1, 2, 3):
        await send(models={"heaviness": heaviness, **tiers})
    await send()

    assert [request.body["model"] for request in model.requests] == ["small", "small", "big", "m"]
    assert (await send(models={"light": {"model_id": "lab/dear"}})).status_code == 400
    assert (await send(models={"heaviness": 4})).status_code == 400


async def test_an_endpoint_gets_the_callers_key_and_never_the_bridges(chat, elsewhere):
    send = await chat()
    light = {"model_id": "openai/x", "type": "openai", "endpoint": f"{elsewhere.url}/v1/"}

    await send(models={"light": {**light, "api_key": "the-callers-key"}})
    await send(models={"light": light})

    first, second = elsewhere.requests
    assert (first.api, first.body["model"]) == ("chat", "x")
    assert first.headers["Authorization"] == "Bearer the-callers-key"
    assert KEY not in str(second.headers)


async def test_only_a_listed_endpoint_is_called_and_never_redirected(chat, elsewhere, model):
    send = await chat()
    near_misses = ["/v1/../admin", "/v1?x=1", ""]
    endpoints = [f"{model.url}/v1", *(elsewhere.url + each for each in near_misses), "http://["]

    for endpoint in endpoints:
        response = await send(models={"light": {"model_id": "x", "endpoint": endpoint}})
        assert response.status_code == 400, endpoint
    elsewhere.script(Raw(b"", 307, headers={"Location": f"{model.url}/v1/chat/completions"}))
    moved = await send(models={"light": {"model_id": "x", "endpoint": f"{elsewhere.url}/v1"}})

    assert (moved.status_code, model.requests) == (502, [])


@pytest.mark.parametrize(("always_200", "status"), [(False, 502), (True, 200)])
async def test_a_failure_has_something_to_display(chat, model, always_200, status):
    model.script(Fail(400))

    response = await (await chat({"always_200": always_200}))(agent=PROFILE)

    body = response.json()
    assert (response.status_code, body["error"]["code"]) == (status, "upstream_error")
    assert (body["pose"], body["message"].startswith("[No answer")) == ("calm", True)


async def test_it_is_off_unless_enabled(chat):
    assert (await (await chat({"enabled": False}))()).status_code == 404


@pytest.mark.parametrize(("sent", "back"), [(12.0, 12), ("12", "12"), (2**70, None), (True, None)])
async def test_conversation_id_comes_back_as_a_number_or_text(chat, sent, back):
    letter = (await (await chat())(conversation_id=sent)).json()

    assert repr(letter["conversation_id"]) == repr(back)


@pytest.mark.parametrize(
    ("poses", "shown"),
    [([" ", "calm"], "calm"), (["a", "Sorry"], "Sorry"), (["x" * 65], "sorry")],
)
async def test_a_failure_has_a_pose_that_can_be_shown(chat, poses, shown):
    assert (await (await chat())(message="", agent={"poses": poses})).json()["pose"] == shown
