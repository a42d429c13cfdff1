"""The kind of agent that docs/architecture.md shows is one module and one line."""

import re
import sys
from types import ModuleType

from bridge import kinds
from tests.support.bridge import ROOT
from tests.support.long_turns import TOOLS, gated, paid, resume
from tests.support.models import Call


async def test_it_answers_and_passes_a_pause_on(start, model, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    monkeypatch.setitem(sys.modules, "shouter", module := ModuleType("shouter"))
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], vars(module))
    monkeypatch.setitem(kinds.AGENTS, "shouter", "shouter")
    agents = {**gated()["agents"], "loud": {"type": "shouter", "ask": "assistant"}}
    bridge = await start({"agents": agents}, files=TOOLS)
    model.script(Call("pay", {"to": "Ada", "amount": 5}), "Paid.")

    answer = await resume(bridge, await bridge.send(agent="loud"), True)

    assert (answer.text, len(paid(tmp_path))) == ("PAID.", 1)
