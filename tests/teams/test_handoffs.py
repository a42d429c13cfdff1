import pytest

from bridge.tools.subagents import MAX_HANDOFFS
from tests.inputs.pictures import PNG
from tests.support.long_turns import TOOLS, paid
from tests.support.models import APIS, Call, Calls, Fail, Overflow, Say
from tests.support.teams import Cast, ask, clerk, decide, deltas, stream, team, who, workflow

LOOK, PAY = Call("look", {"what": "the order"}), Call("pay", {"to": "Ada"})
TO_BILLING = Call("hand_to_billing")


def desk(billing=None, **keys):
    return team(
        "tech", assistant=clerk(handoffs=["billing", "tech"], **keys), billing=billing or {}
    )


@pytest.mark.parametrize("api", APIS)
async def test_the_receiver_gets_the_conversation_and_answers(start, model, api):
    bridge = await start(desk(clerk()), files=TOOLS, api=api)
    cast = Cast(model, assistant=[LOOK, Calls(TO_BILLING, thinking="Hm.")], billing=[LOOK])
    history = [{"role": "user", "content": "Earlier"}, {"role": "assistant", "content": "Quite"}]
    answer = await ask(bridge, history=history, images=[PNG], transcript=True)

    assert (answer["text"], answer["answered_by"]) == ("billing's answer", "billing")
    assert (answer["steps"], answer["usage"]["input_tokens"]) == (4, 44)
    given = cast.seen["billing"][0]
    assert "Earlier" in given.text and "found the order" in given.text and given.images == [PNG]
    roles = [each["role"] for each in answer["messages"]]
    assert roles == ["user", *["assistant", "tool"] * 3, "assistant"]
    again = await ask(bridge, history=answer["messages"])
    assert (again["answered_by"], again["warnings"]) == ("assistant", [])
    assert "answered_by" not in await ask(bridge, "tech")


async def test_the_receiver_streams(start, model):
    bridge = await start(desk(), files=TOOLS)
    handing = Calls(Call("hand_to_billing", id="h"), text="Wait.")
    Cast(model, assistant=[handing], billing=[Say("It is paid.", pace=0.05)])
    events = await stream(bridge)
    own = [each for each in events if "parent" not in each]
    last_step = max(i for i, each in enumerate(own) if each["event"] == "step_started")
    assert deltas(events[:-1]) == ["Wait.", *deltas(own[last_step:])]
    said = deltas(own[last_step:])
    assert len(said) > 1 and "".join(said) == "It is paid."
    assert {each["parent_call"] for each in events if "parent" in each} == {"h"}


async def test_hidden_results_reach_neither_the_receiver_nor_the_caller(start, model):
    bridge = await start(desk(share_transcript=False), files=TOOLS)
    cast = Cast(model, assistant=[LOOK, TO_BILLING])
    await ask(bridge)
    assert "order" not in cast.seen["billing"][0].text

    bridge = await start(desk(clerk(share_transcript=False)), files=TOOLS)
    Cast(model, assistant=[TO_BILLING], billing=[LOOK])
    events = await stream(bridge, transcript=True)
    assert "order" not in str(events) and events[-1]["messages"][-1]["role"] == "assistant"


async def test_of_two_at_once_the_first_holds(start, model):
    bridge = await start(desk(), files=TOOLS)
    cast = Cast(model, assistant=[Calls(TO_BILLING, Call("hand_to_tech"))])
    assert (await ask(bridge))["answered_by"] == "billing"
    assert "has gone to billing" in cast.seen["billing"][0].text and "tech" not in cast.seen


async def test_going_back_and_forth_ends_and_needs_no_second_slot(start, model):
    one = {"limits": {"max_concurrent": 1}}
    config = team(
        assistant={"handoffs": ["other"], **one}, other={"handoffs": ["assistant"], **one}
    )
    bridge = await start(config)
    model.respond = lambda r: who(r) if "yourself" in r.text else Call(r.tools[0])
    answer = await ask(bridge)
    assert answer["text"] == answer["answered_by"] and len(model.requests) == MAX_HANDOFFS + 2
    assert f"its {MAX_HANDOFFS} hand-offs" in answer["warnings"][0]


@pytest.mark.parametrize("approve", [True, False])
async def test_the_receiver_pauses_and_the_giver_is_not_asked_again(
    start, model, tmp_path, approve
):
    bridge = await start(desk(clerk()), files=TOOLS)
    cast = Cast(model, assistant=[TO_BILLING], billing=[PAY, '{"paid": true}'])
    paused = await ask(bridge, response_schema={"type": "object"})
    answer = await decide(bridge, paused, approve)

    assert paused["calls"][0]["agent"] == answer["answered_by"] == "billing"
    assert (answer["output"], len(paid(tmp_path))) == ({"paid": True}, approve)
    assert len(cast.seen["assistant"]) == 1


async def test_a_hand_off_can_itself_need_approval(start, model):
    bridge = await start(desk(approve=["hand_to_*"]), files=TOOLS)
    Cast(model, assistant=[TO_BILLING, "I stay.", TO_BILLING])
    assert (await decide(bridge, await ask(bridge), False))["text"] == "I stay."
    assert (await decide(bridge, await ask(bridge), True))["text"] == "billing's answer"


async def test_any_kind_of_agent_gives_and_receives(start, model):
    config = team(
        "tech",
        assistant={"handoffs": ["billing"], "persona": {}},
        billing=workflow("tech", "echo"),
        echo={"type": "python", "function": "app.py:answer"},
    )
    bridge = await start(config, files={"app.py": "def answer(turn): return turn.message[:2]"})
    Cast(model, assistant=[TO_BILLING])
    events = await stream(bridge)
    assert (deltas(events), events[-1]["answered_by"]) == (["Go"], "billing")


async def test_a_receivers_failure_is_named_and_is_not_safe_to_repeat(start, model):
    config = desk() | {"providers": {"lab": {"max_retries": 0}}}
    bridge = await start(config, files=TOOLS)
    Cast(model, assistant=[TO_BILLING], billing=[Fail(429, retry_after=5)])
    error = (await stream(bridge))[-1]["error"]
    assert error["message"].startswith("billing failed") and "retry_after" not in error


@pytest.mark.parametrize("shares", [True, False])
async def test_a_follow_up_has_both_agents_turns_and_hides_what_it_hid(start, model, shares):
    bridge = await start(desk(keep_session=True, share_transcript=shares), files=TOOLS)
    cast = Cast(model, assistant=[LOOK, TO_BILLING, Call("hand_to_tech")])
    first = await ask(bridge)
    second = await ask(bridge, message="And now?", continuation=first["continuation"])

    assert second["answered_by"] == "tech" and "billing's answer" in cast.seen["tech"][0].text
    assert "found the order" in cast.seen["assistant"][-1].text
    assert ("found the order" in cast.seen["tech"][0].text) == shares


@pytest.mark.parametrize("summarised", ["this turn", "an earlier turn"])
async def test_a_summary_of_hidden_results_does_not_reach_the_receiver(start, model, summarised):
    config = desk(share_transcript=False, keep_session=True, compaction=True)
    bridge = await start(config, files=TOOLS)
    look, squeeze = Call("look", {"what": "long " * 500}), [Overflow(), "the secret was found"]
    within = summarised == "this turn"
    model.script(look, *squeeze * within, "looked", *squeeze * (not within), TO_BILLING, "paid")
    answer = await ask(bridge, continuation=(await ask(bridge))["continuation"])
    *_, handing, given = model.requests
    assert answer["answered_by"] == "billing"
    assert "secret" in handing.text and "secret" not in given.text
    assert any("summary" in each for each in answer["warnings"]) != within


async def test_files_made_after_a_hand_off_and_a_pause_come_back(start, model):
    files = {"tools.py": "def export():\n    return {'name': 'rows.csv', 'data': b'a,b'}"}
    billing = {"functions": "tools.py:export", "approve": "export"}
    config = team(assistant={"handoffs": "billing", "return_files": ["hand_to_*"]}, billing=billing)
    bridge = await start(config, files=files)
    model.script(TO_BILLING, Call("export"), "here")
    assert [each["name"] for each in (await decide(bridge, await ask(bridge)))["files"]] == [
        "rows.csv"
    ]
