"""Other agents as tools."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

import orjson

from bridge.config import Settings
from bridge.core.errors import BridgeError
from bridge.core.messages import Json, user
from bridge.core.run import Limits, Run
from bridge.core.tool import Tool, ToolOutput
from bridge.core.turn import Agent, Reply, Turn

Agents = Callable[[str], tuple[Agent, Limits]]

SCHEMA = {
    "type": "object",
    "properties": {"message": {"type": "string", "description": "The task, with all it needs."}},
    "required": ["message"],
}
STOPS = {
    "max_steps": "reached its limit of steps",
    "max_tokens": "was cut off at its limit of tokens",
    "loop": "kept repeating the same calls",
    "budget": "ran out of budget or time",
    "refusal": "refused",
}


def subagent_tool(name: str, settings: Settings, agents: Agents) -> Tool:
    description = (
        f"Ask the agent {name}. It sees only your message, and remembers no earlier one. "
        f"{settings.agents[name].description or ''}"
    )
    call = partial(_ask, name, agents)
    return Tool(
        f"ask_{name}", f"ask_{name}", description.strip(), SCHEMA, call, _check, timed=False
    )


def within_reach(name: str, settings: Settings) -> list[str]:
    """`name`, its sub-agents, theirs, and so on."""
    found = [name]
    for each in found:
        found += [sub for sub in settings.agents[each].subagents if sub not in found]
    return found


async def _check(arguments: Json, run: Run) -> Sequence[str]:
    message = arguments.get("message")
    return () if isinstance(message, str) and message.strip() else ["message must be some text"]


async def _ask(name: str, agents: Agents, arguments: Json, run: Run) -> ToolOutput:
    if run.over_budget:
        return ToolOutput("Not run: the budget is spent. Answer with what you have.", is_error=True)
    if not run.count_subagent_call():
        spent = "this turn has made all the calls to sub-agents that max_subagent_calls allows"
        return ToolOutput(f"Not run: {spent}. Answer with what you have.", is_error=True)
    agent, limits = agents(name)
    child = run.child(name, limits)
    try:
        async with asyncio.timeout(child.seconds_left):
            return _output(name, await agent.respond(Turn(user(arguments["message"])), child))
    except TimeoutError:
        failure = "it ran out of time"
    except BridgeError as error:
        failure = str(error)
    finally:
        await child.dispose()
    return ToolOutput(f"{name} gave no answer, but may have acted: {failure}", is_error=True)


def _output(name: str, reply: Reply) -> ToolOutput:
    text = orjson.dumps(reply.output.value).decode() if reply.output else reply.text
    if stop := STOPS.get(reply.stop_reason):
        text = f"[{name} {stop}, so this may be incomplete.]\n{text}"
    return ToolOutput(text, is_error=reply.stop_reason == "refusal")
