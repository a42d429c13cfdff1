"""What is the same for every remote agent: the form of the answer, events and health."""

import asyncio
from dataclasses import replace
from typing import Protocol

import orjson

from bridge.agents.link import Peer
from bridge.agents.relay import Answer, Relay
from bridge.config import AgentSettings
from bridge.core.dependency import Health
from bridge.core.errors import BridgeError
from bridge.core.messages import assistant
from bridge.core.run import Run
from bridge.core.turn import Form, Mismatch, Output, Reply, Transcript, Turn
from bridge.schema import Schema
from bridge.schema.form import SchemaForm

PROBE_SECONDS = 10.0


class Remote(Protocol):
    """One kind of remote agent. Both methods raise `BridgeError`."""

    peer: Peer

    async def ask(self, turn: Turn, run: Run, relay: Relay) -> Answer:
        """Submit the turn, once. What must be undone afterwards goes to `run.defer`."""

    async def check(self) -> None:
        """Reach it and show the credentials, without prompting it."""


class RemoteAgent:
    def __init__(self, name: str, settings: AgentSettings, remote: Remote) -> None:
        self.health = Health("remote_agent", name)
        self._settings = settings
        self._remote = remote
        schema = settings.output_schema
        self._form = None if schema is None else SchemaForm(Schema(schema, trusted=True))

    async def respond(self, turn: Turn, run: Run) -> Reply:
        if turn.continuation and not self._settings.keep_session:
            run.warn("continuation was ignored: this agent keeps no session. Pass `history`")
            turn = replace(turn, continuation=None)
        instructions = "\n\n".join(filter(None, [self._settings.instructions, turn.instructions]))
        turn = replace(turn, instructions=instructions, form=turn.form or self._form)
        # Half a JSON document is of no use to a reader, and it may yet fail its check.
        streams = run.streams and not turn.form
        with Relay(self._remote.peer, run, self._settings.type, streams=streams) as relay:
            answer = await self._remote.ask(turn, run, relay)
            text = relay.conclude(answer.text)
            output = await self._read(turn.form, text, run) if turn.form else None
        if output:
            text = orjson.dumps(output.value).decode()
        self.health.set("ok")
        transcript = Transcript(turn.history, [turn.message, assistant(text)], relay.steps)
        continuation = answer.keep() if answer.keep else None
        return Reply(text, self._settings.type, transcript, "end", output, continuation)

    async def _read(self, form: Form, text: str, run: Run) -> Output:
        try:
            return await form.read(text, run)
        except Mismatch as mismatch:
            raise self._remote.peer.error(
                "gave an answer that misses the schema, and is not asked twice, since it may have "
                f"acted already. Simplify the schema, or ask without one. The fault: {mismatch}",
                code="invalid_output",
            ) from None

    async def probe(self) -> None:
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await self._remote.check()
        except TimeoutError:
            late = f"did not answer within {PROBE_SECONDS:g} s. Check that it is running"
            self.health.set("error", self._remote.peer.error(late).message)
        except BridgeError as error:
            self.health.set("error", error.message)
        else:
            self.health.set("ok")

    async def close(self) -> None:
        """Nothing to close: a turn owns its connections, so its clean-up may outlive the agent."""
