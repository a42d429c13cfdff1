import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.agents import reporter
from bridge.agents.hermes import login, socket
from bridge.agents.hermes.session import as_plain_text
from bridge.agents.remote import MAX_RECEIVED_BYTES
from bridge.core.messages import Media, ToolCall, user
from bridge.core.result import Usage
from tests.agents.caller import HISTORY, PNG, Calling, Gate, cancel_at, fail
from tests.support.hermes import DIALECTS, PASTE_CODES, REFERENCE, Refusal
from tests.support.waiting import until

BOTH_DIALECTS = pytest.mark.parametrize("dialect", DIALECTS)
BOTH_LOGINS = pytest.mark.parametrize("gated", [False, True], ids=["token", "password"])


@pytest.fixture(autouse=True)
async def leaves_nothing(hermes):
    yield
    await until(lambda: hermes.clean, 10)


@BOTH_DIALECTS
@BOTH_LOGINS
async def test_a_turn_with_history_instructions_and_an_image(hermes, dialect, gated):
    hermes.dialect, hermes.gated = dialect, gated
    calling = Calling(hermes.settings(instructions="Be brief."))
    reply = await calling.ask("What is this?", PNG, history=[*HISTORY, user(PNG)])
    [session] = hermes.submitted
    assert (reply.text, calling.run.usage) == ("ok", Usage(11, 7))
    assert [each["content"] for each in session.history[:2]] == ["I am Ada.", "Hello, Ada."]
    assert session.text.startswith("<operator_instructions>\nBe brief.\n")
    assert session.images == [PNG.data]
    assert "images in history were left out" in calling.run.warnings[0]
    assert not calling.named("text_delta")


@BOTH_LOGINS
async def test_twenty_callers_share_one_login_and_nothing_else(hermes, gated):
    async def echo(session):
        await until(lambda: len(hermes.submitted) == 20)
        return f"{session.text} {session.images}"

    hermes.gated, hermes.respond = gated, echo
    calling = Calling(hermes.settings())
    turns = [calling.ask(str(n), Media(f"AAA{n}", "image/png")) for n in range(20)]
    replies = await asyncio.gather(*turns)
    assert [reply.text for reply in replies] == [f"{n} ['AAA{n}']" for n in range(20)]
    assert hermes.logins + hermes.page_reads == 1


@BOTH_LOGINS
async def test_after_a_restart_it_gets_in_again(hermes, gated):
    hermes.gated = gated
    calling = Calling(hermes.settings())
    await calling.ask()
    hermes.restart()
    assert (await calling.ask()).text == "ok"
    assert hermes.logins + hermes.page_reads == len(hermes.submitted) == 2


async def test_a_configured_token_is_the_only_one_tried(hermes):
    hermes.token = "a+b&c=d#e%41"
    assert (await Calling(hermes.settings(token=hermes.token)).ask(PNG)).text == "ok"
    wrong = Calling(hermes.settings(token="wrong-token"))
    assert "Fix `token`" in await wrong.failure()
    assert "Fix `token`" in (await wrong.health()).detail
    assert hermes.page_reads == 0


@pytest.mark.parametrize(("pause", "logins"), [(3600, 1), (0, 3)])
async def test_a_wrong_password_does_not_use_up_the_logins(hermes, monkeypatch, pause, logins):
    monkeypatch.setattr(login, "LOGIN_PAUSE_SECONDS", pause)
    without = Calling(hermes.settings())
    hermes.gated = True
    assert "Set `username` and `password`" in await without.failure()
    wrong = Calling(hermes.settings(password="wrong-password"))
    for _ in range(3):
        assert "refused the login (HTTP 401)" in await wrong.failure()
    assert hermes.logins == logins


async def test_deltas_and_tools_are_relayed_under_a_fixed_label(hermes):
    async def work(session):
        await session.emit("message.delta", text="Let me look.")
        await session.emit("message.interim", text="Let me look.")
        await session.emit("tool.start", tool_id="1", name="search")
        await session.emit("tool.start", tool_id="2", name="left_open")
        result = {"error": f"bad {hermes.token}"}
        await session.emit(
            "tool.complete", tool_id="1", name="search", args={"q": 1}, result=result
        )
        await session.emit("message.delta", text="\n\nFound ")
        await session.emit("message.delta", text="nothing.")
        return "Found nothing."

    hermes.respond = work
    calling = Calling(hermes.settings())
    reply = await calling.ask(streams=True)
    assert (reply.text, reply.transcript.steps) == ("Found nothing.", 2)
    assert [each.type for each in calling.events] == [
        *("step_started", "text_delta", "model_finished", "tool_started", "tool_started"),
        *("tool_finished", "step_started", "text_delta", "text_delta"),
        *("tool_finished", "model_finished"),
    ]
    failed, left = calling.named("tool_finished")
    assert (failed.call, failed.label) == (ToolCall("1", "search", {"q": 1}), "far/tool")
    assert (failed.outcome, left.outcome) == ("error", "cancelled")
    assert failed.result.text == '{"error":"bad [secret]"}'
    assert calling.named("model_finished")[0].interim_text == "Let me look."


async def test_a_stream_that_hermes_took_back_is_reset(hermes):
    async def retry(session):
        await session.emit("message.delta", text="Half a")
        return "Whole."

    hermes.respond = retry
    calling = Calling(hermes.settings())
    await calling.ask(streams=True)
    assert [each.type for each in calling.events[1:4]] == ["text_delta", "text_reset", "text_delta"]
    assert calling.events[3].text == "Whole."


@BOTH_DIALECTS
async def test_questions_and_approvals_are_declined(hermes, dialect):
    kinds = ["approval", "clarify", "sudo", "secret", "terminal.read"]

    async def ask_all(session):
        return str([await session.ask(kind) for kind in kinds])

    hermes.dialect, hermes.respond = dialect, ask_all
    calling = Calling(hermes.settings())
    assert (await calling.ask()).text == "['deny', '', '', '', '']"
    assert [warning.split()[1] for warning in calling.run.warnings] == kinds


async def test_references_arrive_as_plain_text_and_other_text_unchanged(hermes):
    calling = Calling(hermes.settings())
    await calling.ask("@file:.env (@url:x) @diff @\x1b[200~git:1 @folder01~:src")
    await calling.ask(ordinary := "Mail ada@file:x or @bob about @types/node and @property")
    assert not hermes.expanded
    assert hermes.submitted[1].text == ordinary


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from(["@", "file", ":x", "di", "ff", " ", "\x1b[200~", "^[[201~", "01~"]))
)
def test_no_reference_survives_in_any_disguise(pieces):
    text = "@" + "".join(pieces)
    assert not REFERENCE.search(PASTE_CODES.sub("", as_plain_text(text)))
    assert as_plain_text(text).replace("\N{WORD JOINER}", "") == text


async def test_a_cancel_interrupts_and_waits_before_it_deletes(hermes):
    hermes.respond = gate = Gate()
    calling = Calling(hermes.settings())
    await cancel_at(gate, calling.ask())
    await hermes.submitted[0].work
    assert hermes.interrupted == 1 and not hermes.stored
    assert calling.events[-1].outcome == "cancelled"


@pytest.mark.parametrize("method", ["session.create", "image.attach", "prompt.submit"])
async def test_a_cancel_while_a_request_is_in_flight_leaves_nothing(hermes, method):
    hermes.dialect, hermes.respond = "requests", Gate()
    hermes.before[method] = gate = Gate()
    turn = Calling(hermes.settings()).ask(PNG, history=HISTORY)
    await cancel_at(gate, turn, then_open=True)
    assert hermes.interrupted == len(hermes.submitted) == (method == "prompt.submit")
    assert not hermes.stored


async def test_a_clean_up_that_is_stuck_goes_on_over_a_new_socket(hermes, monkeypatch):
    async def stall_once():
        del hermes.before["session.close"]
        await gate()

    monkeypatch.setattr("bridge.core.run.CLEAN_UP_SECONDS", 1)
    gate, hermes.before["session.close"] = Gate(), stall_once
    turn = asyncio.create_task(Calling(hermes.settings()).ask())
    await until(lambda: gate.reached.is_set() and not hermes.stored)
    gate.open()
    assert (await turn).text == "ok"


async def test_a_session_that_was_compressed_is_deleted_under_both_ids(hermes):
    async def compress(session):
        session.compress()
        return "ok"

    hermes.respond = compress
    await Calling(hermes.settings()).ask()
    assert hermes.submitted and not hermes.stored


async def test_a_refused_prompt_is_an_error_at_once(hermes):
    async def refuse():
        raise Refusal(4009, "session busy")

    hermes.before["prompt.submit"] = refuse
    assert "failed: session busy" in await Calling(hermes.settings()).failure()


async def test_too_much_history_is_refused_before_it_is_sent(hermes):
    history = [user("x" * socket.MAX_SENT_BYTES)]
    assert "Send less" in await Calling(hermes.settings()).failure(
        code="too_large", history=history
    )


async def chatter(session, kind, **payload):
    for number in range(10_000):
        await session.emit(kind, tool_id=str(number), **payload)
        await asyncio.sleep(0)


async def say(text):
    return text


FAULTS = {
    "failed: Error: no credit": lambda session: fail("no credit"),
    "failed: no provider": lambda session: session.emit("error", message="no provider"),
    "empty answer": lambda session: say({"not": "text"}),
    "more than 1,000,000 characters": lambda session: say("x" * 1_000_001),
    "said more than": lambda session: chatter(session, "message.delta", text="x" * 50_000),
    "more than 20 tool calls": lambda session: chatter(session, "tool.start"),
    "more than 200 frames": lambda session: chatter(session, "status.update"),
    "sent something unreadable": lambda session: session.socket.send_str("{oops"),
    "something unreadable": lambda session: session.socket.send_str("[1]"),
    "over 16 MiB": lambda session: say("x" * MAX_RECEIVED_BYTES),
    "closed the connection": lambda session: session.socket.close(),
}


@pytest.mark.parametrize("expected", FAULTS)
async def test_a_fault_is_a_clear_error_and_the_prompt_is_not_repeated(
    hermes, monkeypatch, expected
):
    monkeypatch.setattr(socket, "MAX_FRAMES", 200)
    monkeypatch.setattr(reporter, "MAX_TOOL_CALLS", 20)
    hermes.respond = FAULTS[expected]
    calling = Calling(hermes.settings())
    assert expected in await calling.failure()
    assert len(hermes.submitted) == 1
    assert calling.events[-1].outcome == "upstream_error"
