import pytest

from bridge.core.hooks import View
from bridge.core.messages import assistant
from bridge.core.result import Usage
from bridge.tools.hooks import ActDontPlan, TimeBudget
from tests.support.models import Call


def view(answer="", seconds_left=100.0, tools=("look",)):
    return View("a", 1, Usage(), seconds_left, tools, [assistant(answer)])


async def test_a_model_that_only_plans_is_nudged_to_act(start, model):
    agent = {"functions": ["tools.py:look"], "hooks": ["act_dont_plan", "time_budget"]}
    bridge = await start({"agents": {"assistant": agent}}, files={"tools.py": "def look(): ..."})
    model.script("I'll check the disk.", Call("look"), "It is full.")
    assert (await bridge.send()).text == "It is full."
    assert "called no tool" in model.requests[1].text


@pytest.mark.parametrize(
    ("answer", "nudged"),
    [
        ("Sure! Let me look that up.", True),
        ("First, I\u2019ll quickly search the logs:", True),
        ("I am going to run the tests", True),
        ("The disk is full. Let me know if you need more.", False),
        ("Which folder? Then I'll check it.", False),
        ("I'll check it once you send the path.", False),
        ("I'll be brief: no.", False),
        ("Let me start with the cause. " + "It is the cable. " * 30, False),
    ],
)
async def test_only_a_hanging_plan_is_nudged_and_only_once(answer, nudged):
    hook = ActDontPlan()
    assert await hook.before_finish(view(answer, tools=())) is None
    assert bool(await hook.before_finish(view(answer))) == nudged
    assert await hook.before_finish(view(answer)) is None


async def test_the_model_is_warned_once_as_the_deadline_nears():
    hook = TimeBudget()
    notes = [await hook.before_step(view(seconds_left=left)) for left in (100, 50, 25, 20)]
    assert [bool(note) for note in notes] == [False, False, True, False]
    assert "25 seconds" in notes[2]


async def test_a_users_hook_is_made_anew_for_each_turn(start, model):
    code = """
class Once:
    asked = False
    def before_finish(self, view):
        if not self.asked:
            self.asked = True
            return "Name your sources."
"""
    config = {"agents": {"assistant": {"hooks": ["checks.py:Once"]}}}
    bridge = await start(config, files={"checks.py": code})
    for _ in range(2):
        assert (await bridge.send()).turn["steps"] == 2
        assert "Name your sources." in model.requests[-1].text


@pytest.mark.parametrize(
    ("reference", "code", "words"),
    [
        ("time_budgt", "", "Did you mean time_budget?"),
        ("checks.py:H", "def H(view): ...", "must be a class"),
        ("checks.py:H", "class H:\n def before_stop(self, view): ...", "before_step, after_tool"),
        ("checks.py:H", "class H:\n def after_tool(self, view): ...", "(self, view, call, result)"),
        (
            "checks.py:H",
            "class H:\n def __init__(self, a): ...\n def before_step(self, view): ...",
            "must need no arguments",
        ),
    ],
)
def test_a_hook_that_could_not_work_is_refused_at_load(refusal, reference, code, words):
    assert words in refusal({"checks.py": code}, hooks=[reference])
