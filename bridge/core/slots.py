"""An agent that takes only so many turns at once, whether callers or other agents ask."""

import asyncio

from bridge.core.run import Run
from bridge.core.turn import Agent, Reply, Turn


class Slotted:
    """No wait here can deadlock: sub-agents form no circle, and need no slot from admission."""

    def __init__(self, agent: Agent, slots: int) -> None:
        self._agent = agent
        self._free = asyncio.Semaphore(slots)

    async def respond(self, turn: Turn, run: Run) -> Reply:
        async with self._free:
            return await self._agent.respond(turn, run)
