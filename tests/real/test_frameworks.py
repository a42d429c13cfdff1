"""Agent frameworks with their default settings, which use an agent as their model."""

import json
import sys
from pathlib import Path

import pytest

from tests.real.programs import installed, program, run
from tests.support.models import Break, Say

CLIENTS = Path(__file__).with_name("clients")
OSLO = {"name": "Oslo", "people": 700_000}
NO_TRACING = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}


def command(framework):
    if framework == "ai_sdk":
        return program("node"), CLIENTS / "ai_sdk.cjs"
    python = sys.executable if framework == "pydantic_ai" else installed("frameworks/bin/python")
    return python, "-P", CLIENTS / "frameworks.py", framework


@pytest.mark.timeout(180)
@pytest.mark.parametrize("framework", ["openai_agents", "langchain", "pydantic_ai", "ai_sdk"])
async def test_plain_streamed_structured_and_failed(start, model, framework):
    bridge = await start()
    model.script(
        "Ça va?", Say("One two three.", pace=0.05), json.dumps(OSLO), Break("It is"), "Rain."
    )

    printed = await run(
        *command(framework),
        OPENAI_BASE_URL=f"{bridge.url}/v1",
        OPENAI_API_KEY="unused",
        NODE_PATH=str(installed("ai_sdk/node_modules")),
        **NO_TRACING,
    )

    seen = json.loads(printed.out)
    assert len(seen) == 4, seen
    plain, pieces, structured, failed = seen
    assert (plain, "".join(pieces), structured) == ("Ça va?", "One two three.", OSLO)
    assert len(pieces) > 1
    assert "Ça va?" in model.requests[2].text
    assert "failed in mid-answer" in failed["raised"]
    assert len(model.requests) == 5
