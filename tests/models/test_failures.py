"""What goes wrong with a provider, on all three APIs."""

import pytest

from bridge.config import ProviderSettings
from bridge.core.errors import BridgeError
from bridge.core.messages import user
from bridge.core.model import ModelRequest
from tests.support.models import (
    KEY,
    Break,
    Cut,
    Events,
    Fail,
    Hang,
    Overflow,
    Raw,
    Reset,
    Say,
    ScriptedModel,
)


async def failure(lab, **request):
    with pytest.raises(BridgeError) as raised:
        await lab.ask(**request)
    return raised.value


PASSING = [
    Fail(429),
    Fail(529),
    Break("half an"),
    Cut("half an"),
    Reset(),
    Reset("half an"),
    Say(""),
    Raw("<html><title>Bad Gateway</title></html>", 502, "text/html"),
    Raw("<html>Please sign in</html>", 200, "text/html"),
    Raw([{"error": {"code": 503, "message": "busy"}}], 503),
    Raw([{"error": {"code": 503, "message": "busy"}}]),
    Raw({"error": "busy"}),
    Raw({"choices": [], "content": None, "output": []}),
    Raw({"choices": 3, "content": [4], "output": [5]}),
    Raw("data: {not json\n\n", content_type="text/event-stream"),
    Raw("data: 7\n\n", content_type="text/event-stream"),
    Raw(b""),
]


async def test_passing_failures_are_retried_and_their_text_discarded(lab, model, delivery):
    for reply in PASSING:
        model.script(reply, "the whole answer")
        completion = await lab.ask(streams=delivery == "streamed")
        assert completion.message.text == "the whole answer", reply
        assert lab.heard == ("the whole answer" if delivery == "streamed" else "")
    assert len(model.requests) == 2 * len(PASSING)


@pytest.mark.parametrize("text", ["", "half an"])
async def test_a_silent_model_times_out(open_lab, model, api, text):
    lab = open_lab(api, idle_timeout=0.1, max_retries=0)
    model.script(Hang(text))
    error = await failure(lab)
    assert (error.code, "providers.lab.idle_timeout" in error.message) == ("timeout", True)


async def test_lasting_failures_are_not_retried_and_name_the_fix(lab, model):
    cases = [
        (Fail(401, f"Incorrect key {KEY[:12]}***"), "upstream_error", "providers.lab.api_key"),
        (Fail(403, f"{KEY} may not"), "upstream_error", "[secret] may not"),
        (Fail(400, "No such option. " * 9999), "upstream_error", "options"),
        (Fail(404, "no such model"), "upstream_error", "providers.lab.base_url"),
        (Fail(429, code="insufficient_quota"), "upstream_error", "Add credit"),
        (Fail(400, "Your credit balance is too low"), "upstream_error", "Add credit"),
        (Fail(413), "too_large", "smaller images"),
        (Raw("", 307, headers={"Location": model.url}), "upstream_error", "redirects"),
        (Overflow(), "context_overflow", "compaction"),
        (Fail(500, code="exceed_context_size_error"), "context_overflow", "compaction"),
        (Break(message="maximum context length is 9"), "context_overflow", "compaction"),
    ]
    for reply, code, fix in cases:
        model.script(reply)
        error = await failure(lab)
        assert (error.code, fix in error.message) == (code, True), error
        assert error.message.startswith("lab/m: ")
        assert KEY[:12] not in error.message
    assert len(model.requests) == len(cases)


async def test_retries_are_bounded_and_the_sdk_adds_none(lab, model):
    model.respond = lambda _: Fail(500, "on fire")
    assert "HTTP 500: on fire" in (await failure(lab)).message
    assert len(model.requests) == 3


@pytest.mark.parametrize("header", [3600, "Fri, 31 Dec 2100 23:59:59 GMT"])
async def test_a_long_retry_after_is_passed_on_and_not_slept(lab, model, header):
    model.script(Fail(429, retry_after=header))
    assert (await failure(lab)).retry_after >= 3600
    assert lab.main.health.status != "error"


async def test_a_call_that_the_server_could_not_parse_is_asked_for_again(lab, model):
    model.script(Fail(500, "Failed to parse tool call arguments as JSON"))
    await lab.ask()
    assert "send less at once" in model.requests[1].text


async def test_a_response_is_bounded(lab, model, monkeypatch):
    monkeypatch.setattr("bridge.models.provider.MAX_RESPONSE_BYTES", 2**20)
    model.script("x" * 2**21, Raw(b"x" * 2**21, 400))
    assert "ran past 1 MB" in (await failure(lab)).message
    assert "HTTP 400: xxx" in (await failure(lab)).message


async def test_a_dead_server_falls_back_and_shows_in_health(open_lab, model, api):
    async with ScriptedModel() as dead:
        lab = open_lab(api, base_url=dead.provider(api)["base_url"] + "?key=in-the-url")
        await dead.stop()
        assert (await lab.ask(chain=["main", "spare"])).model == "other/s"
        assert lab.main.health.status == "error"
        assert f"no answer from 127.0.0.1:{dead.port}" in lab.main.health.detail
        assert "in-the-url" not in lab.main.health.detail
        async with dead:
            await lab.ask()
    assert lab.main.health.status == "ok"


@pytest.mark.parametrize("key", ["the-callers-own-key", None])
async def test_nothing_is_inherited_from_the_environment(open_lab, model, api, monkeypatch, key):
    for vendor in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{vendor}_{name}", "ambient")
        monkeypatch.setenv(f"{vendor}_BASE_URL", f"{model.url}/ambient")
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "X-Own: ambient\nAuthorization: ambient")
    lab = open_lab(api, headers={"X-Team": "blue"})
    model.script(Raw({}, 500, headers={"Set-Cookie": "id=ambient"}), "ok", Fail(400, f"bad {key}"))
    await lab.ask()
    provider = ProviderSettings(**model.provider(api) | {"api_key": key})
    with pytest.raises(BridgeError) as raised:
        await lab.models.foreign(provider, "x").complete(
            ModelRequest("", (), [user("hi")]), lab.new_run()
        )
    assert "the-callers-own-key" not in str(raised.value) + lab.events[0].error
    assert lab.events[0].label == "chat_api"
    _, own, foreign = (seen.headers for seen in model.requests)
    assert (own["X-Team"], own["Authorization"]) == ("blue", f"Bearer {KEY}")
    assert foreign.get("Authorization") == (key and f"Bearer {key}")
    assert "X-Team" not in foreign
    assert "ambient" not in str([*own.items(), *foreign.items()])


async def test_a_proxy_is_used_for_all_but_loopback(open_lab, model, api, monkeypatch):
    async with ScriptedModel() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        lab = open_lab(api, base_url="http://models.invalid/v1")
        await lab.ask()
        await lab.ask(chain=["spare"])
    assert [seen.headers["Host"] for seen in proxy.requests] == ["models.invalid"]
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "error",
    [
        {"code": "invalid_image"},
        {"code": "image_too_small"},
        {"code": "unsupported_image_media_type"},
        {"code": "bio_policy"},
        {"code": "misalignment_policy_violation"},
        {"code": "anything_else", "type": "invalid_request_error"},
    ],
    ids=lambda error: error["code"],
)
async def test_one_callers_fault_inside_a_200_is_no_outage(open_lab, model, error):
    lab, failed = open_lab("responses"), {"status": "failed", "error": {"message": "No.", **error}}
    model.respond = lambda _: Events({"type": "response.failed", "response": failed})
    await failure(lab)
    assert (len(model.requests), lab.main.health.status) == (1, "starting")


async def test_an_image_for_a_model_that_cannot_see_is_no_outage(open_lab, model):
    lab = open_lab()
    for reply in (
        Fail(500, "image input is not supported - hint: you may need to provide the mmproj"),
        Raw({"error": "this model is missing data required for image input"}, 500),
        Fail(404, "No endpoints found that support image input"),
    ):
        model.script(reply)
        assert "vision: false" in (await failure(lab)).message
    assert (len(model.requests), lab.main.health.status) == (3, "starting")
