"""examples/support, as it is, with its own issuer."""

import asyncio
import os
import sys

from tests.support.apis import bearer
from tests.support.examples import copy_example
from tests.support.models import Call, Say
from tests.support.users import post, say, traces
from tests.support.waiting import until


async def tokens_of_issuer(running, folder):
    command = sys.executable, folder / "issuer.py", "0"
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    running.push_async_callback(process.wait)
    running.callback(process.kill)
    return dict([(await process.stdout.readline()).decode().strip().split("=") for _ in range(4)])


async def test_two_shops_customers_get_their_own_orders_within_a_budget(
    start, running, model, tmp_path
):
    config = copy_example("support", tmp_path)
    printed = await tokens_of_issuer(running, tmp_path)
    os.environ["ISSUER"], ann, gus = printed["ISSUER"], printed["ANN"], printed["GUS"]
    bridge = await start(config)

    model.script(Call("list_orders", {"customer_id": "bob"}), "Paid by 4111111111111111.")
    answer = await say(bridge, "My card is 4111-1111-1111-1111", "support", ann)
    seen = model.requests[-1].text
    assert answer["text"] == "Paid by [card ending 1111]."
    assert (
        "anvil" in seen and '"name": "Ann"' in seen and "skates" not in seen and "4111" not in seen
    )

    model.script(Call("refund", {"order": "1001"}), Say("Done.", input_tokens=50_000))
    paused = await say(bridge, "Refund it", "support", gus)
    yes = {"resume_token": paused["resume_token"], "approve": True}
    assert "error" in await post(bridge, "/v1/resume", ann, **yes)
    assert (await post(bridge, "/v1/resume", gus, **yes))["text"] == "Done."
    assert model.requests[-1].text.endswith("Refunded $60 to the card [card ending 0005].")

    assert (await say(bridge, "And?", "support", gus))["error"]["code"] == "rate_limited"
    assert (await bridge.http.get("/v1/usage", headers=bearer(ann))).json()["tokens"] == 36
    approved = await until(lambda: [e for e in traces(tmp_path) if e["event"] == "tool_approved"])
    assert [(e["by"], e["context"]) for e in approved] == [("gus", {"tenant": "globex"})]
