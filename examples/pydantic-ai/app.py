"""A Pydantic AI agent, and the one function through which the bridge serves it."""

import base64
import os
import random

from pydantic_ai import Agent, BinaryContent
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

agent = Agent(
    os.environ.get("DICE_MODEL", "openai:gpt-6.2-sol"),
    instructions="You roll dice for a board game. Never make a roll up.",
    defer_model_check=True,  # so that `agent-bridge check` needs no key
)


@agent.tool_plain
def roll(sides: int = 6) -> int:
    """Roll one die."""
    return random.randint(1, sides)


async def answer(turn):
    images = [
        BinaryContent(base64.b64decode(image["data"]), media_type=image["mime_type"])
        for image in turn.images
    ]
    history = [as_message(entry) for entry in turn.history if is_speech(entry)]
    async with agent.run_stream([turn.message, *images], message_history=history) as result:
        async for text in result.stream_text(delta=True):
            yield text


def is_speech(entry):
    return entry["role"] != "tool" and isinstance(entry["content"], str) and entry["content"]


def as_message(entry):
    if entry["role"] == "user":
        return ModelRequest([UserPromptPart(entry["content"])])
    return ModelResponse([TextPart(entry["content"])])
