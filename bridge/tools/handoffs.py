"""The tool with which a model gives the conversation to another agent."""

from functools import partial

from bridge.config import Settings
from bridge.core.messages import ToolCall
from bridge.core.run import Run
from bridge.core.tool import Tool, ToolOutput

MAX_HANDOFFS = 8  # in a row

SCHEMA = {
    "type": "object",
    "properties": {"note": {"type": "string", "description": "Why, if that is not plain."}},
}


def handoff_tool(to: str, settings: Settings) -> Tool:
    description = (
        f"Hand the conversation to the agent {to}, which then answers the user in your place. "
        f"{settings.agents[to].description}"
    )
    name = f"hand_to_{to}"
    return Tool(name, name, description.strip(), SCHEMA, partial(_hand, to), hands_to=to)


async def _hand(to: str, call: ToolCall, run: Run) -> ToolOutput:
    if run.handed_to:
        return ToolOutput(f"Not run: the conversation has gone to {run.handed_to}.", is_error=True)
    if sum(1 for each in run.above() if each.handed_to) >= MAX_HANDOFFS:
        limit = f"the turn has had its {MAX_HANDOFFS} hand-offs"
        run.warn(f"{call.name} was not run: {limit}. Give the agents more distinct descriptions")
        return ToolOutput(f"Not run: {limit}. Answer the user yourself.", is_error=True)
    run.handed_to = to
    return ToolOutput(f"{run.agent} has handed the conversation to {to}, which answers the user.")
