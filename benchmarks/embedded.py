"""How often embedded models answer rightly, through the bridge: python -m benchmarks.embedded

Every prompt goes to an agent with five tools. Those for chat and recall also go to one without.
Sampling is greedy, so the counts do not vary from run to run.
"""

import argparse
import asyncio
import re
from collections import Counter
from itertools import cycle
from pathlib import Path

import yaml

from bridge import Bridge, BridgeError
from bridge.config import EMBEDDED_MODEL, EMBEDDED_TOOL_MODEL

PROMPTS = yaml.safe_load(Path(__file__).with_name("embedded_prompts.yaml").read_bytes())
KINDS = {"with tools": list(PROMPTS), "without tools": ["chat", "recall"]}
INSTRUCTIONS = "Answer the user's questions briefly."  # as in the starter agents.yaml


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return "3 °C, sleet" if "oslo" in city.lower() else "31 °C, sunny"


def get_order(order_id: int) -> str:
    """Get the status of a customer's order."""
    return "On its way, last seen in Leeds." if order_id == 7781 else "Cancelled."


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


def get_time() -> str:
    """Get the current time."""
    return "14:37"


def read_file(path: str) -> str:
    """Read a text file."""
    return "Renew the passport." if "todo" in path else "Network: Heron. Ask Sam for the password."


def config(model):
    plain = {"instructions": INSTRUCTIONS, "model": "tried", "limits": {"timeout": "30m"}}
    tools = [get_weather, get_order, multiply, get_time, read_file]
    return {
        "models": {"tried": {"model": model, "max_output_tokens": 100}},
        "agents": {"with-tools": plain | {"functions": tools}, "without-tools": plain},
    }


def is_right(prompt, text, calls):
    def holds(pattern, value):
        return bool(re.search(pattern, str(value), re.IGNORECASE | re.DOTALL))

    if [call.name for call in calls] != ([prompt["calls"]] if "calls" in prompt else []):
        return False
    given = [
        (pattern, calls[0].input.get(name)) for name, pattern in prompt.get("with", {}).items()
    ]
    return all(holds(*pair) for pair in [*given, (prompt["says"], text)])


async def attempt(bridge, agent, prompt):
    said = zip(cycle(["user", "assistant"]), prompt.get("after", []))
    history = [{"role": role, "content": text} for role, text in said]
    text, calls = "", []
    try:
        async for event in bridge.stream(agent, prompt["ask"], history=history):
            if event.type == "tool_started":
                calls.append(event.call)
            elif event.type == "turn_finished":
                text = event.result.text
    except BridgeError as error:
        print(f"  failed: {prompt['ask']}: {error.message}", flush=True)
        return False
    right = is_right(prompt, text, calls)
    made = [(call.name, call.input) for call in calls]
    print(f"  {'right' if right else 'WRONG'}: {prompt['ask']} {made} {text!r}", flush=True)
    return right


async def measure(model):
    async with Bridge(config(model)) as bridge:
        for agent, kinds in KINDS.items():
            right = Counter()
            for kind in kinds:
                for prompt in PROMPTS[kind]:
                    right[kind] += await attempt(bridge, agent.replace(" ", "-"), prompt)
            counts = ", ".join(f"{kind} {right[kind]}/{len(PROMPTS[kind])}" for kind in kinds)
            print(f"{model}, {agent}: {counts}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.embedded", description=__doc__)
    parser.add_argument("models", nargs="*", default=[EMBEDDED_TOOL_MODEL, EMBEDDED_MODEL])
    for each in parser.parse_args().models:
        asyncio.run(measure(each))
