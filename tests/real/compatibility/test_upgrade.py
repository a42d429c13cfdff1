"""A rolling upgrade: today's code finishes what the release began, and reads what it returned."""

import asyncio
import json

import pytest

from tests.real.compatibility.conversation import (
    AGENT,
    ATTACHED,
    DRAWN,
    EARLIER,
    FILES,
    HISTORY,
    PAY,
    QUESTION,
    RECEIPT,
    RESEARCH,
    THOUGHT,
    assert_whole,
    payments,
    picture,
)
from tests.real.compatibility.facts import assert_kept, fields
from tests.support.bridge import Answer
from tests.support.long_turns import ADA, AUTH, BOB, Held, answering, collect, leg, resume
from tests.support.models import APIS, Fail, Hang
from tests.support.tasks import answer_task, new_task, next_state
from tests.support.waiting import until


@pytest.fixture
def replicas(shared, release, spawn, model):
    """The release and today's code, which share nothing but Redis and the secret."""

    async def replicas(apis=(), **server):
        config = {
            "providers": {api: model.provider(api) for api in apis},
            "agents": {"assistant": AGENT, **{api: {**AGENT, "model": f"{api}/m"} for api in apis}},
            "auth": AUTH,
            "server": {**shared, **server},
        }
        both = await asyncio.gather(release(config, files=FILES), spawn(config, files=FILES))
        for each in both:
            each.http.headers["Authorization"] = f"Bearer {ADA}"
        return both

    return replicas


async def test_its_paused_turns_and_transcripts_open_whole_on_every_api(replicas, model):
    """One test, since each replica takes seconds to load the providers' SDKs."""
    old, new = await replicas(APIS)
    for count, api in enumerate(APIS, 1):
        model.script(RESEARCH, PAY, "Settled.")
        paused = await old.send(agent=api, conversation_id="c", transcript=True, **QUESTION)
        thought_before = THOUGHT in json.dumps(model.requests[-1].body)
        assert (await resume(new, paused, key=BOB)).is_error
        answer = await resume(new, paused)
        assert answer.text == "Settled."
        assert_whole(model.requests[-1], RECEIPT)
        assert (THOUGHT in json.dumps(model.requests[-1].body)) == thought_before
        assert thought_before or api != "messages"

        turn = answer.turn
        assert (turn["turn_id"], turn["conversation_id"]) == (paused.turn["turn_id"], "c")
        assert (turn["steps"], turn["usage"]["output_tokens"]) == (3, 3 * RESEARCH.output_tokens)
        roles = [entry["role"] for entry in turn["messages"]]
        assert roles == ["user", "assistant", "tool", "tool", "assistant", "tool", "assistant"]
        assert "already used" in (await resume(old, paused)).text
        assert payments(old, new) == [0, count]

    for written_on in APIS:
        model.script(RESEARCH, PAY, "Settled.")
        paused = await old.send(agent=written_on, transcript=True, **QUESTION)
        history = [*HISTORY, *(await resume(old, paused)).turn["messages"]]
        for read_on in APIS:
            answer = await new.send("Thanks.", agent=read_on, history=history)
            assert (answer.text, answer.turn["warnings"]) == ("ok", [])
            assert_whole(model.requests[-1], "Zoë", RECEIPT, "Settled.", "Thanks.")
    assert payments(old, new) == [len(APIS), len(APIS)]


async def test_its_approvals_are_good_once_wherever_they_are_answered(replicas, model):
    old, new = await replicas()
    model.script(PAY)
    paused = await old.send()
    assert (await resume(old, paused)).text == "ok"
    assert "already used" in (await resume(new, paused)).text
    assert payments(old, new) == [1, 0]

    model.script(PAY)
    paused = await old.send()
    answers = await asyncio.gather(*(resume(replica, paused) for replica in (old, new) * 5))
    assert [each.text for each in answers if not each.is_error] == ["ok"]
    on_old, on_new = payments(old, new)
    assert on_old + on_new == 2

    # A large requestState leaves out the arguments, which the client repeats.
    for count, image in enumerate([ATTACHED, picture(3, side=1100)], 1):
        model.script(RESEARCH, PAY, "Settled.")
        arguments = {**QUESTION, "images": [{"data": image}]}
        answer = {"arguments": arguments, **answering(await leg(old, arguments=arguments))}
        assert Answer(await leg(new, **answer)).text == "Settled."
        assert_whole(model.requests[-1], RECEIPT, images=[EARLIER, image, DRAWN])
        assert "already used" in Answer(await leg(old, **answer)).text
        assert payments(old, new) == [on_old, on_new + count]

    model.script(PAY, "Settled.")
    task = await new_task(old)
    question = await next_state(new, task)
    for replica in (new, old):
        await answer_task(replica, question)
    for replica in (new, old):
        assert Answer((await next_state(replica, task))["result"]).text == "Settled."
    assert payments(old, new) == [on_old, on_new + 3]


async def test_its_pending_turns_are_collected_from_todays_code(replicas, model):
    old, new = await replicas(max_wait=0.2)

    async def left_pending(reply, bridge=old, **arguments):
        model.script(held := Held(reply))
        answer = await bridge.send(**arguments)
        await held.asked.wait()
        return answer, held

    (unwanted, _), (own, own_reply) = await left_pending(Hang()), await left_pending("ok", new)
    handle = {"handle": unwanted.turn["handle"]}
    released = await old.call("get_reply", handle)
    today = await new.call("get_reply", {"handle": own.turn["handle"]})
    assert_kept(set(fields(released.result, "pending")), fields(today.result, "pending"))
    own_reply.release()
    assert (await new.call("get_reply", handle)).turn["stop_reason"] == "pending"
    assert (await new.call("get_reply", handle, key=BOB)).error["code"] == "not_found"
    cancelled = await new.call("get_reply", {**handle, "cancel": True})
    assert cancelled.turn["stop_reason"] == "cancelled"
    await until(lambda: model.requests[0].left)

    left = [await left_pending(reply, transcript=True) for reply in ("At last.", Fail(400), PAY)]
    old.process.terminate()
    await until(lambda: "draining" in old.log())
    for _, held in left:
        held.release()
    assert await old.process.wait() == 0

    done, failed, paused = [await collect(new, answer) for answer, _ in left]
    assert done.text == "At last."
    assert [entry["content"] for entry in done.turn["messages"]] == ["hello", "At last."]
    assert failed.error["code"] == "upstream_error"
    assert (await collect(new, await resume(new, paused))).text == "ok"
    assert payments(old, new) == [0, 1]
    assert len(model.requests) == 6  # no turn began again
