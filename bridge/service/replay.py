"""A turn's request as it was read, in the arguments that would start it again."""

from typing import Any

from bridge.core.messages import Json
from bridge.inputs import Arguments, to_entries


def as_sent(arguments: Arguments, schema: Any) -> Json:
    """`schema` is the caller's own, which a form may wrap. `continuation`, a token, is left out."""
    turn = arguments.turn
    fields = {
        # Only `generate` lets a caller give instructions, and it takes them under these names.
        "prompt" if turn.instructions else "message": turn.message.text,
        "system_prompt": turn.instructions,
        "conversation_id": arguments.conversation_id,
        "tier": turn.tier,
        "transcript": arguments.transcript,
        "response_schema": turn.form and (schema or turn.form.schema),
        "images": [image._asdict() for image in turn.message.images],
        "history": to_entries(turn.history),
    }
    return {name: value for name, value in fields.items() if value}
