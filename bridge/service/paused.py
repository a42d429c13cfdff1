"""A turn that waits for an approval, as the JSON that travels in its token."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from bridge.core.errors import BridgeError
from bridge.core.messages import Image, Json, Message, Opaque, Part, ToolCall, ToolResult
from bridge.core.result import Usage
from bridge.core.run import Run
from bridge.core.turn import Reply, Resume, Transcript, Turn
from bridge.inputs import Arguments, decoded, read_form

_PARTS = {kind.__name__: kind for kind in (Image, ToolCall, Opaque)}


class Carried(NamedTuple):
    """What a turn takes across a pause, beside its `Arguments`."""

    schema: Any = None  # `response_schema` as it was sent, since a `Form` cannot be sealed
    turn_id: str | None = None
    usage: Usage = Usage()


@dataclass(frozen=True, slots=True)
class Paused:
    state: Json

    @classmethod
    def of(cls, reply: Reply, arguments: Arguments, carried: Carried, run: Run) -> "Paused":
        transcript = reply.transcript
        state = {
            "agent": run.agent,
            "turn_id": run.turn_id,
            "conversation_id": run.conversation_id,
            "usage": list(run.usage),
            "warnings": run.warnings,
            # As text, because it may hold what orjson refuses, such as a very large `maximum`.
            "schema": json.dumps(decoded(carried.schema, "response_schema")),
            "tier": arguments.turn.tier,
            "transcript": arguments.transcript,
            "history": _pack(transcript.history),
            "messages": _pack(transcript.messages),
            "steps": transcript.steps,
            "kept_text": transcript.kept_text,
            "compacted": transcript.compacted,
            "shown": [call.id for call in reply.calls],
        }
        return cls(state)

    @property
    def agent(self) -> str:
        return str(self.state["agent"])

    @property
    def carried(self) -> Carried:
        return Carried(self.state["schema"], self.state["turn_id"], Usage(*self.state["usage"]))

    @property
    def is_light(self) -> bool:
        return "digest" in self.state

    def light(self) -> "Paused":
        """With only a digest of what the caller sent, for a caller who will send that again."""
        state = self.state
        history = state["history"] if state["compacted"] else []
        rest = {"history": history, "messages": state["messages"][1:], "digest": _digest(state)}
        return Paused({**state, **rest})

    def refilled(self, turn: Turn) -> "Paused":
        state = {**self.state, "messages": _pack([turn.message]) + self.state["messages"]}
        if not state["compacted"]:
            state["history"] = _pack(turn.history)
        if state.pop("digest") != _digest(state):
            raise BridgeError(
                "invalid_request",
                "these arguments are not those of the turn that paused. Repeat the call unchanged",
            )
        return Paused(state)

    def arguments(self, approve: bool) -> Arguments:
        state = self.state
        history, messages = _unpack(state["history"]), _unpack(state["messages"])
        transcript = Transcript(
            history, messages, state["steps"], state["kept_text"], state["compacted"]
        )
        resume = Resume(transcript, dict.fromkeys(state["shown"], approve))
        turn = Turn(messages[0], history, read_form(state["schema"]), state["tier"], resume=resume)
        return Arguments(turn, state["conversation_id"], state["transcript"], state["warnings"])


def _digest(state: Json) -> str:
    return hashlib.sha256(orjson.dumps([state["history"], state["messages"][0]])).hexdigest()


def _pack(messages: Sequence[Message]) -> list[Any]:
    return [[role, *map(_pack_part, parts)] for role, parts in messages]


def _pack_part(part: Part) -> Any:
    if isinstance(part, ToolResult):
        return ["ToolResult", part.call_id, part.text, part.is_error, *map(list, part.images)]
    return part if isinstance(part, str) else [type(part).__name__, *part]


def _unpack(packed: list[Any]) -> list[Message]:
    return [Message(role, tuple(map(_unpack_part, parts))) for role, *parts in packed]


def _unpack_part(packed: Any) -> Any:
    if isinstance(packed, str):
        return packed
    kind, *fields = packed
    if kind == "ToolResult":
        call_id, text, is_error, *images = fields
        return ToolResult(call_id, text, is_error, tuple(Image(*image) for image in images))
    return _PARTS[kind](*fields)
