"""A caller who guesses a secret learns nothing from how their own text comes back."""

import pytest

from tests.support.models import Call, Fail

SECRET, WRONG = "hunter22-of-the-server", "hunter21-of-the-server"
KEY = "the-callers-key-0123456789abcdef"
CONFIG = {"server": {"secret": SECRET}, "auth": {"keys": {"ada": {"key": KEY}}}}
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}
MESSAGES = "/v1/agents/assistant/messages"


@pytest.mark.parametrize(
    "path, headers, body",
    [
        ("/v1/agents", {"Host": "GUESS.example"}, None),
        ("/v1/agents", {"Origin": "http://GUESS"}, None),
        ("/GUESS", AUTHORIZED, None),
        ("/v1/agents/GUESS/messages", AUTHORIZED, '{"message": "hi"}'),
        (MESSAGES, AUTHORIZED, '{"message": "hi", "GUESS": 1}'),
        (MESSAGES, AUTHORIZED, '{"message": "hi", "response_schema": {"$ref": "#/GUESS"}}'),
        ("/v1/replies", AUTHORIZED, '{"handle": "a", "GUESS": 1}'),
    ],
)
async def test_a_refusal_or_a_warning_quotes_any_guess_alike(start, path, headers, body):
    bridge = await start(CONFIG)
    for guess in (WRONG, SECRET):
        response = await bridge.http.request(
            "POST" if body else "GET",
            path.replace("GUESS", guess),
            headers={name: value.replace("GUESS", guess) for name, value in headers.items()},
            content=body and body.replace("GUESS", guess),
        )
        assert guess in response.text
        assert "[secret]" not in response.text


async def test_so_does_a_provider_or_a_tool_that_echoes_it(start, model):
    bridge = await start(CONFIG)
    model.script(Fail(400, f"cannot take {SECRET}"), Call(SECRET), "no")
    assert SECRET in (await bridge.send(f"Is it {SECRET}?", key=KEY)).text
    answer = await bridge.send(f"Call {SECRET}", key=KEY, transcript=True)
    assert SECRET in answer.turn["messages"][2]["content"]


async def test_a_secret_that_the_caller_did_not_send_stays_hidden(start, model):
    bridge = await start(CONFIG)
    model.script(Fail(400, f"cannot take {SECRET}"))
    assert "cannot take [secret]" in (await bridge.send(f"Is it {WRONG}?", key=KEY)).text


async def test_the_log_hides_even_a_secret_that_the_caller_sent(spawn, model):
    bridge = await spawn({**CONFIG, "logging": {"content": True}})
    model.script(Fail(400, f"cannot take {SECRET}"))
    await bridge.send(f"Is it {SECRET}?", key=KEY)
    await bridge.send("hi", key=KEY, **{SECRET: 1})
    assert "cannot take [secret]" in bridge.log()
    assert SECRET not in bridge.log()
