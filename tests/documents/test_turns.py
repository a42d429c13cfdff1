"""A caller's files, from each route to each model API."""

import base64
import io

import pytest
from PIL import Image

from bridge.documents import reader
from tests.support.apis import ROUTES, openai_client
from tests.support.documents import file, pdf, scan
from tests.support.models import APIS, Call, Fail, Overflow

REPORT = file("report.pdf", pdf("Sales rose.", "Costs fell."))
AS_TEXT = '<attached_file name="report.pdf">\n[Page 1]\nSales rose.\n\n[Page 2]\nCosts fell.\n</'
NOTE = {"name": "note.md", "text": "Be brief."}


def with_model(agent=None, **settings):
    models = {"m": {"model": "lab/m", **settings}}
    return {"models": models, "agents": {"assistant": {"model": "m", **(agent or {})}}}


@pytest.fixture
def parsed(monkeypatch):
    """The job of each child process."""
    jobs, real = [], reader.in_child
    monkeypatch.setattr(
        reader, "in_child", lambda raw, *job: jobs.append(job[0]) or real(raw, *job)
    )
    return jobs


@pytest.mark.parametrize(
    "api, settings, native",
    [
        *[(api, {}, api != "chat") for api in APIS],
        ("chat", {"pdf": "native"}, True),
        ("messages", {"pdf": "text"}, False),
        ("responses", {"vision": False}, False),
    ],
)
async def test_a_pdf_goes_as_itself_or_as_text(start, model, api, settings, native):
    bridge = await start(with_model(**settings), api=api)
    answer = await bridge.send("", files=[REPORT, NOTE])
    seen = model.requests[-1]
    assert seen.pdfs == [REPORT["data"]] * native and (AS_TEXT in seen.text) != native
    assert '"note.md">\nBe brief.' in seen.text and answer.turn["warnings"] == []


async def test_every_route_takes_files(start, model):
    bridge = await start()
    for route in ("mcp", "mcp-legacy", "rest", "rest-stream"):
        assert (await ROUTES[route](bridge, "Sum up", files=[REPORT])).code is None
    fields = {
        "filename": "report.pdf",
        "file_data": f"data:application/pdf;base64,{REPORT['data']}",
    }
    asked = {"role": "user", "content": [{"type": "file", "file": fields}]}
    later = [asked, {"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Sum up"}]
    for messages in ([asked], later):
        await openai_client(bridge).chat.completions.create(model="assistant", messages=messages)
    assert [AS_TEXT in each.text for each in model.requests] == [True] * 6


async def test_pages_without_text_go_as_images_where_the_model_sees(start, model, parsed):
    agents = {"assistant": {}, "blind": {"model": "m"}}
    bridge = await start({**with_model(vision=False), "agents": agents})
    sent = file("scan.pdf", scan(2))
    for _ in range(2):
        assert (await bridge.send(files=sent)).turn["warnings"] == []
    first, _ = model.requests[-1].images
    with Image.open(io.BytesIO(base64.b64decode(first))).convert("L") as page:
        assert page.getpixel((9, 9)) < 20 < 235 < page.getpixel((page.width - 9, 9))
    assert parsed == ["pdf", "pages"] and '[Page 2 of "scan.pdf"' in model.requests[-1].text
    [warning] = (await bridge.send(agent="blind", files=sent)).turn["warnings"]
    assert '2 page(s) of "scan.pdf"' in warning and "Left out" in model.requests[-1].text


async def test_a_fallback_gets_what_it_takes(start, model):
    providers = {"big": {**model.provider("messages"), "max_retries": 0}}
    bridge = await start({"providers": providers, "default_model": ["big/m", "lab/m"]})
    model.script(Fail(500), "done")
    assert (await bridge.send(files=REPORT)).text == "done"
    first, second = model.requests
    assert first.pdfs == [REPORT["data"]] and not second.pdfs and AS_TEXT in second.text


async def test_a_pdf_past_the_apis_pages_goes_as_text_with_a_warning(start, model):
    bridge = await start(api="messages")
    older = {"role": "user", "content": "See", "files": [REPORT]}
    answer = await bridge.send(files=file("long.pdf", pdf(*["Words"] * 99)), history=[older])
    assert model.requests[-1].pdfs == [REPORT["data"]] and "[Page 99]" in model.requests[-1].text
    assert '"long.pdf" went as text' in answer.turn["warnings"][0]


@pytest.mark.parametrize("agent", [{}, {"compaction": True}])
async def test_a_document_past_the_window_is_named_at_once(start, model, agent):
    bridge = await start(with_model(agent, context_window=2000))
    history = [{"role": "user", "content": "word " * 1000}]
    answer = await bridge.send(files={"name": "big.txt", "text": "word " * 2000}, history=history)
    assert answer.error["code"] == "context_overflow" and '"big.txt"' in answer.text
    assert not model.requests
    model.script(Overflow())
    assert '"note.md"' in (await bridge.send(files=NOTE)).text


async def test_compaction_counts_a_document_and_summarises_its_text(start, model):
    bridge = await start(with_model({"compaction": True}, context_window=4000))
    old = {"role": "user", "content": "See", "files": {"name": "a.txt", "text": "fact " * 2700}}
    answer = await bridge.send(history=[old, {"role": "assistant", "content": "Seen."}])
    assert "fact fact" in model.requests[0].text and "a.txt" not in str(answer.turn["history"][1:])
    assert answer.turn["warnings"] == ['compaction kept only a summary of "a.txt"']


async def test_a_document_is_parsed_once_for_each_caller(start, model, parsed):
    keys = {name: {"key": name * 32} for name in "ab"}
    bridge = await start({"auth": {"keys": keys}})
    first = await bridge.send(files=REPORT, transcript=True, key="a" * 32)
    history = first.turn["messages"]
    assert history[0]["files"] == [{**REPORT, "mime_type": "application/pdf"}]
    await bridge.send(history=history, key="a" * 32)
    assert parsed == ["pdf"] and AS_TEXT in model.requests[-1].text
    await bridge.send(history=history, key="b" * 32)
    assert parsed == ["pdf", "pdf"]


async def test_files_cross_a_pause(start, model):
    agent = {"functions": ["tools.py:act"], "approve": ["act"]}
    bridge = await start({"agents": {"assistant": agent}}, files={"tools.py": "def act(): ..."})
    model.script(Call("act", {}), "done")
    paused = await bridge.send(files=[REPORT, file("scan.pdf", scan())])
    decision = {"resume_token": paused.turn["resume_token"], "approve": True}
    assert (await bridge.call("resume", decision)).text == "done"
    assert AS_TEXT in model.requests[-1].text and len(model.requests[-1].images) == 1


async def test_a_continuation_keeps_its_files_as_they_were_read(start, model, parsed):
    bridge = await start({"agents": {"assistant": {"keep_session": True}}}, api="messages")
    first = await bridge.send(files=[REPORT, NOTE])
    await bridge.send("And?", continuation=first.turn["continuation"])
    seen = model.requests[-1]
    assert seen.pdfs == [REPORT["data"]] and "Be brief." in seen.text and parsed == ["pdf"]


async def test_a_python_agent_gets_bytes_and_text(start):
    code = "def answer(turn):\n    [f] = turn.files\n    return f['name'] + f['data'] + f['text']"
    agents = {"assistant": {"type": "python", "function": "app.py:answer"}}
    bridge = await start({"agents": agents}, files={"app.py": code})
    assert (await bridge.send(files=file("a.txt", b"words"))).text == "a.txtd29yZHM=words"
