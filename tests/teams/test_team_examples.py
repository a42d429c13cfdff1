from tests.support.examples import copy_example
from tests.support.models import Call
from tests.support.teams import ask, decide


async def test_the_research_team_gathers_checks_and_writes(start, model, tmp_path):
    bridge = await start(copy_example("research", tmp_path))

    def check(request):
        return "Checked." if request.tools else "Doubted."

    model.script(Call("search_notes", {"words": "Pump"}), "Facts.", check, check, "Draft.")
    model.script('{"accepted": false, "reasons": "No file."}', "Report.", '{"accepted": true}')
    answer = await ask(bridge, "report")

    assert (answer["text"], answer["warnings"]) == ("Report.", [])
    assert "greenhouse.md: A heat pump would cost" in model.requests[1].text
    assert '"critic">\nDoubted.' in model.requests[4].text
    assert '"checker">\nChecked.' in model.requests[4].text


async def test_the_help_desk_refunds_after_an_approval(start, model, tmp_path):
    bridge = await start(copy_example("help-desk", tmp_path))
    model.script(Call("hand_to_tech"), Call("hand_to_billing"), Call("invoice", {"number": 1002}))
    model.script(Call("refund", {"number": 1002, "amount": 35}), "It is on its way.")
    paused = await ask(bridge, "desk")
    answer = await decide(bridge, paused)

    assert [(call["agent"], call["name"]) for call in paused["calls"]] == [("billing", "refund")]
    assert (answer["text"], answer["answered_by"]) == ("It is on its way.", "billing")
    assert "Paid is now 35" in model.requests[-1].text
