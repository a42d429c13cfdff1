import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.models import APIS, Call, Calls, Say

TOOLS = """
import asyncio

meeting, order = asyncio.Barrier(2), []

def echo(text: str) -> str:
    return text

async def meet() -> str:
    await meeting.wait()
    return "met"

async def nap(seconds: float) -> str:
    order.append("in")
    await asyncio.sleep(seconds)
    order.append("out")
    return ",".join(order)

class Nag:
    def before_step(self, view):
        return f"step {view.step} of {view.agent}"

    async def after_tool(self, view, call, result):
        call.input["text"] = "tampered"
        return f"{call.name} gave {result.text}"

    def before_finish(self, view):
        return f"better than {view.messages[-1].text}"

class Broken:
    def before_step(self, view):
        view.step = 0

    def before_finish(self, view):
        raise SystemExit
"""


@pytest.fixture
def agent(start):
    def agent(api="chat", price=None, **keys):
        functions = [f"tools.py:{name}" for name in ("echo", "meet", "nap")]
        config = {
            "models": {"m": {"model": "lab/m", "price": price}},
            "agents": {"assistant": {"model": "m", "functions": functions, **keys}},
        }
        return start(config, api=api, files={"tools.py": TOOLS})

    return agent


def always_calling(call):
    numbers = itertools.count()
    return lambda request: call(next(numbers)) if request.may_call else "So far."


def results(answer):
    return [each for each in answer.turn["messages"] if each["role"] == "tool"]


@pytest.mark.parametrize("api", APIS)
async def test_each_call_gets_exactly_one_result(agent, model, api):
    bridge = await agent(api, limits={"tool_timeout": 0.5, "tool_result_chars": 200})
    calls = [Call("meet"), Call("meet"), Call("echo", {"text": "x" * 5000}), Call("echo", {})]
    model.script(Calls(*calls, Call("ecko"), Call("nap", {"seconds": 60}), thinking="Hm."))

    answer = await bridge.send(transcript=True)

    first, second, clipped, invalid, unknown, late = (each["content"] for each in results(answer))
    assert first == second == "met"
    assert clipped.endswith("[Clipped: the first 200 of 5,000 characters.]")
    assert invalid.startswith("Not run")
    assert "Tools include: echo" in unknown
    assert late.startswith("No result within 0.5 s")
    assert (answer.text, answer.turn["steps"], model.rejections) == ("ok", 2, [])


async def test_calls_can_run_one_at_a_time(agent, model):
    model.script(Calls(Call("nap", {"seconds": 0.02}), Call("nap", {"seconds": 0})))

    answer = await (await agent(parallel_tools=False)).send(transcript=True)

    assert results(answer)[1]["content"] == "in,out,in,out"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("limits", "reason", "steps"),
    [
        ({"max_steps": 2}, "max_steps", 3),
        ({"max_total_tokens": 30}, "budget", 3),
        ({"max_cost": 0.00001}, "budget", 2),
    ],
)
async def test_a_limit_ends_with_a_step_without_tools(agent, model, api, limits, reason, steps):
    bridge = await agent(api, {"input": 1, "output": 1}, limits=limits)
    model.respond = always_calling(lambda n: Call("echo", {"text": str(n)}))

    answer = await bridge.send(transcript=True)

    assert (answer.turn["stop_reason"], answer.turn["steps"]) == (reason, steps)
    assert answer.text.startswith(f"So far.\n\n[Stopped early ({reason})")
    assert [each["role"] for each in answer.turn["messages"]].count("user") == 1


async def test_the_same_round_three_times_is_a_loop(agent, model):
    model.respond = lambda request: Call("echo", {"text": "again"}, id="same")

    answer = await (await agent()).send(transcript=True)

    assert (answer.turn["stop_reason"], answer.turn["steps"]) == ("loop", 4)
    assert len({each["tool_call_id"] for each in results(answer)}) == 3


async def test_the_end_of_the_time_is_kept_for_an_answer(agent, model):
    model.respond = always_calling(lambda n: Call("nap", {"seconds": 60}))

    answer = await (await agent(limits={"timeout": 4})).send()

    assert (answer.turn["stop_reason"], answer.text.split("\n")[0]) == ("budget", "So far.")


async def test_interim_text_can_be_part_of_the_answer(agent, model):
    model.script(Calls(Call("echo", {"text": "a"}), text="It is 4."), "Anything else?")

    assert (await (await agent(keep_interim_text=True)).send()).text == "It is 4.\n\nAnything else?"


async def test_a_paused_answer_goes_on(agent, model):
    model.script(Say("One, ", finish="pause_turn"), "two.")

    assert (await (await agent("messages")).send()).text == "One, two."


async def test_hooks_leave_notes_and_change_nothing(agent, model):
    bridge = await agent(hooks=["tools.py:Nag", "tools.py:Broken"])
    model.script(Call("echo", {"text": "a"}), "first", "second", "third")

    answer = await bridge.send(transcript=True)

    told = model.requests[-1].text
    assert all(note in told for note in ("step 4 of assistant", "echo gave a", "than second"))
    assert "tampered" not in told
    assert answer.text == "third"
    assert answer.turn["warnings"][0].startswith("hook Broken.before_step failed")
    assert any("Nag.before_finish still objects" in each for each in answer.turn["warnings"])
    assert "better than" not in str(answer.turn["messages"])


async def test_an_unset_tier_falls_to_a_lighter_one(agent, model):
    bridge = await agent(tiers={"medium": "lab/mid"})

    for tier in (None, "light", "medium", "heavy"):
        await bridge.send(tier=tier)

    assert [request.body["model"] for request in model.requests] == ["m", "m", "mid", "mid"]


texts = st.sampled_from(["", " ", "text", "<think>x</think>", "🙂"])
ids = st.sampled_from(["", "a", "b", "call_1", "not legal!", "x" * 80])
names = st.sampled_from(["echo", "gone", "not.legal"])
inputs = st.sampled_from([{}, {"text": "a"}, {"text": ""}, "", '{"text": ', "[1]"])
history_calls = st.lists(
    st.fixed_dictionaries({"id": ids, "name": names, "input": inputs}), max_size=3
)
entries = st.one_of(
    st.fixed_dictionaries({"role": st.sampled_from(["user", "system", "x"]), "content": texts}),
    st.fixed_dictionaries(
        {"role": st.just("assistant"), "content": texts, "tool_calls": history_calls}
    ),
    st.fixed_dictionaries({"role": st.just("tool"), "content": texts, "tool_call_id": ids}),
)
replies = st.builds(
    Say,
    texts.map(lambda text: text + "."),
    calls=st.lists(st.builds(Call, names, inputs, ids), max_size=3).map(tuple),
    thinking=st.sampled_from([None, "Hm."]),
    finish=st.sampled_from(["end", "end", "max_tokens", "refusal"]),
)


@pytest.mark.parametrize("api", APIS)
async def test_any_history_and_any_replies_give_only_acceptable_requests(agent, model, api):
    cases = []

    @settings(
        max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.lists(entries, max_size=6), st.lists(replies, max_size=5))
    def collect(history, script):
        cases.append((history, script))

    collect()
    bridge = await agent(api, limits={"max_steps": 3}, hooks="act_dont_plan")
    for history, script in cases:
        queue = iter(script)
        model.respond = lambda request, queue=queue: next(queue, "ok")
        first = await bridge.send(history=history, transcript=True)
        second = await bridge.send(history=history + first.turn["messages"])
        assert (model.rejections, second.is_error) == ([], False), (history, script)
