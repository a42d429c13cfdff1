"""Messages as compact JSON, for resume tokens and sessions. Other releases read this too."""

from collections.abc import Sequence
from typing import Any

from bridge.core.messages import (
    Media,
    Message,
    Opaque,
    Part,
    ToolCall,
    ToolResult,
)


class Known:
    """A conversation that the token holds already, and that others in it refer to.

    Steps and hand-offs pass on the caller's history and files, which are to be stored once.
    """

    def __init__(self, history: Sequence[Message] = (), messages: Sequence[Message] = ()) -> None:
        self._messages = [*history, *messages]
        self._parts = messages[0].parts if messages else ()

    def pack(self, messages: Sequence[Message]) -> list[Any]:
        places = {id(each): index for index, each in enumerate(self._messages)}
        parts = {id(each): ["Known", index] for index, each in enumerate(self._parts)}
        packed: list[Any] = []
        for message in messages:
            if (place := places.get(id(message))) is None:
                own = [parts.get(id(part)) or _pack_part(part) for part in message.parts]
                packed.append([message.role, *own])
            elif packed and packed[-1][0] == "Known" and packed[-1][2] == place:
                packed[-1][2] += 1
            else:
                packed.append(["Known", place, place + 1])
        return packed

    def unpack(self, packed: list[Any]) -> list[Message]:
        messages: list[Message] = []
        for role, *parts in packed:
            if role == "Known":
                messages += self._messages[slice(*parts)]
            else:
                messages.append(Message(role, tuple(map(self._part, parts))))
        return messages

    def _part(self, packed: Any) -> Any:
        known = isinstance(packed, list) and packed[0] == "Known"
        return self._parts[packed[1]] if known else _unpack_part(packed)


def pack_messages(messages: Sequence[Message]) -> list[Any]:
    return [[role, *map(_pack_part, parts)] for role, parts in messages]


def unpack_messages(packed: list[Any]) -> list[Message]:
    return Known().unpack(packed)


def _pack_part(part: Part) -> Any:
    if isinstance(part, ToolResult):
        media = map(_pack_media, part.media)
        return ["ToolResult", part.call_id, part.text, part.is_error, *media]
    if isinstance(part, Media):
        return ["Image", *_pack_media(part)]  # as format version 1 calls it
    return part if isinstance(part, str) else [type(part).__name__, *part]


def _pack_media(media: Media) -> list[Any]:
    return list(media[:2] if media.is_image and not media.name else media)


def _unpack_media(packed: list[Any]) -> Media:
    media = Media(*packed)
    return media._replace(scans=tuple(media.scans))


def _unpack_part(packed: Any) -> Any:
    if isinstance(packed, str):
        return packed
    kind, *fields = packed
    if kind == "ToolResult":
        call_id, text, is_error, *media = fields
        return ToolResult(call_id, text, is_error, tuple(map(_unpack_media, media)))
    if kind == "Image":
        return _unpack_media(fields)
    return {"ToolCall": ToolCall, "Opaque": Opaque}[kind](*fields)
