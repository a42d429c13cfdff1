"""The example of a first tool call, by a real model and with no key."""

import sys

import pytest

from tests.real.programs import ROOT, installed, run


@pytest.mark.timeout(600)
async def test_the_embedded_model_calls_a_tool():
    printed = await run(
        *(sys.executable, "-m", "bridge", "ask", "--config", "examples/first-tool/agents.yaml"),
        *("helper", "What day of the week is 2031-03-14?"),
        cwd=ROOT,
        HF_HOME=str(installed("huggingface")),
        OMP_NUM_THREADS="1",
    )

    assert '→ weekday {"date": "2031-03-14"}' in printed.err
    assert "Friday" in printed.out
