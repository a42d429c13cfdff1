"""A whole chat in the real Claude Code and the real Codex, each from its printed entry."""

import json
import re

import pytest

from tests.real.desktop_clients import CLIENTS, desktop_client
from tests.support.bridge import write_config
from tests.support.long_turns import TOOLS, Held, gated, paid
from tests.support.models import Call
from tests.support.waiting import until

TOOL = "assistant_send_message"


def found(name, shown):
    """The argument that a model would copy from what it is shown."""
    match = re.search(rf'"{name}": "(\w+)"', shown)
    return {name: match[1]} if match else None


async def collected(client, shown):
    while handle := found("handle", shown):
        shown = await client.call("get_reply", handle)
    return shown


@pytest.mark.timeout(300)
@pytest.mark.parametrize("name", CLIENTS)
async def test_it_asks_follows_up_waits_approves_and_refuses(name, model, tmp_path):
    config = gated({"description": "Pays the bills."}, server={"max_wait": 1})
    path = write_config(tmp_path, config, model.provider(), TOOLS)
    async with desktop_client(name, path, ports=[model.port]) as client:

        async def ask(message, after=""):
            arguments = {"message": message, **(found("continuation", after) or {})}
            return await collected(client, await client.call(TOOL, arguments))

        model.script(Call("look", {"what": "the bill"}), "It is due.")
        first = await ask("Find the bill")
        assert "It is due." in first
        assert f"{TOOL}: Pays the bills." in json.dumps(client.model.requests[0].body)

        model.script(held := Held("On Monday."))
        pending = await client.call(TOOL, {"message": "When?", **found("continuation", first)})
        assert "Not finished" in pending
        held.release()
        second = await collected(client, pending)
        assert "On Monday." in second
        assert model.requests[-1].text.endswith("found the bill\nIt is due.\nWhen?")

        client.answers += [True, False]
        model.script(Call("pay", {"to": "Ada", "amount": 5}), "Paid.")
        third = await ask("Pay Ada", second)
        model.script(Call("pay", {"to": "Bob"}), "Left unpaid.")
        fourth = await ask("Pay Bob", third)
        assert "Paid." in third and "Left unpaid." in fourth
        assert paid(tmp_path) == [["Ada", 5]]
        assert all(said in model.requests[-1].text for said in ("On Monday.", "receipt for Ada"))
        approved, refused = (form.split("\n")[0] for form in client.forms)
        assert '{"to": "Ada", "amount": 5}' in approved and "Bob" in refused

        if name == "claude-code":  # Codex does not subscribe to changes
            config["agents"]["newcomer"] = {}
            write_config(tmp_path, config, model.provider())

            async def is_offered():
                return "newcomer_send_message" in json.dumps((await client.say("Hi")).body)

            await until(is_offered, 60)
