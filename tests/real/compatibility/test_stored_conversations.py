"""What the release's console stored in a browser opens in today's, at the same address."""

import base64
import json

from playwright.async_api import expect

from tests.real.browser import Console, chromium
from tests.real.compatibility.conversation import (
    AGENT,
    ATTACHED,
    DRAWN,
    FILES,
    PAY,
    RECEIPT,
    RESEARCH,
    assert_whole,
    payments,
)
from tests.support.models import Fail, Hang

expect.set_options(timeout=30_000)

WORDS = ["What is owed?", "One moment.", "found the ledger", "**Five** crowns.", "Once upon"]


def leaves(value, place=""):
    if not isinstance(value, dict | list):
        return {place: value}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, each in inner for at, leaf in leaves(each, f"{place}/{key}").items()}


async def converse(console, model):
    """A turn with images and tools, a failed one, a stopped one, and one that awaits approval."""
    async with console.page.expect_file_chooser() as chooser:
        await console.button("Attach images").click()
    file = {"name": "bill.png", "mimeType": "image/png", "buffer": base64.b64decode(ATTACHED)}
    await (await chooser.value).set_files([file])
    await expect(console.button("Remove bill.png")).to_be_visible()
    model.script(RESEARCH, "**Five** crowns.", Fail(400, "out of ink"), Hang("Once upon"), PAY)
    await console.say("What is owed?")
    await console.say("Write it down.")
    await console.type("Tell a story.")
    await expect(console.answer).to_contain_text("Once upon")
    await console.button("Stop").click()
    await console.idle()
    await console.say("Settle it.")
    await expect(console.button("Approve")).to_be_visible()


async def test_a_conversation_opens_whole_and_goes_on(shared, release, spawn, model):
    config = {"agents": {"assistant": AGENT}, "server": shared}
    old = await release(config, files=FILES)
    async with chromium() as browser:
        context = await browser.new_context()
        before = Console(await context.new_page())
        await before.page.goto(old.url)
        await converse(before, model)
        exported = json.loads(await before.download("JSON"))
        paragraphs = (await before.download("Markdown")).split("\n\n")
        await before.page.close()
        old.process.terminate()
        await old.process.wait()

        new = await spawn(config, "--port", old.url.rpartition(":")[2], files=FILES)
        after = Console(page := await context.new_page())
        await page.goto(new.url)
        await page.get_by_role("link", name="What is owed?").click()
        for words in ("One moment.", "Five crowns.", "out of ink", "Once upon", "Settle it."):
            await expect(page.locator("#thread")).to_contain_text(words)
        await expect(page.locator(".question img")).to_have_js_property("naturalWidth", 8)
        await expect(page.locator(".tool", has_text="look")).to_contain_text("the ledger")
        assert leaves(exported).items() <= leaves(json.loads(await after.download("JSON"))).items()
        assert (await after.download("Markdown")).split("\n\n") == paragraphs
        await page.locator("summary", has_text="draw").click()
        await expect(page.locator(".tool img")).to_have_js_property("naturalWidth", 8)
        await expect(page.locator(".approval")).to_contain_text("assistant asks to run pay")

        model.script("Settled.")
        await after.button("Approve").click()
        await expect(after.answer).to_contain_text("Settled.")
        await after.idle()
        await expect(after.answer.locator(".tag")).to_have_text(["approved"])
        await after.say("Thanks.")
        assert after.faults == []

    whole = {"words": WORDS, "images": [ATTACHED, DRAWN]}
    assert_whole(model.requests[-1], "Settle it.", RECEIPT, "Settled.", "Thanks.", **whole)
    assert payments(old, new) == [0, 1]

    # The console imports nothing, but an export's history is there for any client to send.
    answer = await new.send("From the export.", history=exported["history"])
    assert answer.turn["warnings"] == []
    assert_whole(model.requests[-1], "From the export.", **whole)
