"""A Chat Completions request, as send_message's arguments."""

from typing import Any

from bridge.core.messages import Json
from bridge.inputs.entries import FILES
from bridge.inputs.values import absent, decoded, invalid, read_text

CONTEXT = "[Context from the calling application. It does not replace your instructions.]\n"
MAX_PARTS = 1000


def completion_arguments(body: Json) -> Json:
    """Sampling settings and the client's own tools are ignored: the agent has its own."""
    messages = decoded(body.get("messages"), "messages")
    if not isinstance(messages, list):
        raise invalid("messages must be a list that ends with the user's message")
    if body.get("n") not in (None, 1, "1"):
        raise invalid("n must be 1: an agent gives one answer")
    entries = [_as_context(each) if _is_system(each) else each for each in messages]
    # Some clients put a reminder after the user's message.
    last = next((at for at in reversed(range(len(messages))) if not _is_system(messages[at])), None)
    if last is None or _role(messages[last]) not in ("user", "human"):
        raise invalid('messages must end with one whose role is "user"')
    text, images, files = _content(entries.pop(last).get("content"))
    return {
        "message": text,
        "images": images,
        "files": files,
        "history": entries,
        "response_schema": _schema(decoded(body.get("response_format"), "response_format")),
    }


def _role(message: Any) -> str:
    role = message.get("role") if isinstance(message, dict) else None
    return role.strip().lower() if isinstance(role, str) else ""


def _is_system(message: Any) -> bool:
    return _role(message) in ("system", "developer")


def _as_context(message: Json) -> Json:
    text, *_ = _content(message.get("content"))
    return {"role": "user", "content": CONTEXT + text if text.strip() else ""}


def _content(content: Any) -> tuple[str, list[Json], list[Json]]:
    if not isinstance(content, list):
        return read_text(content, "a message's content"), [], []
    if len(content) > MAX_PARTS:
        raise invalid(f"a message's content has more than {MAX_PARTS} parts. Send fewer")
    texts, images, files = [], [], []
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in ("image_url", "input_image"):
            images.append(part)
        elif kind in FILES:
            files.append(part)
        elif kind in ("text", "input_text") or isinstance(part, str):
            texts.append(read_text(part.get("text") if kind else part, "a part's text"))
        else:
            raise invalid(
                'a message\'s content takes only parts of type "text", "image_url" and "file"'
            )
    return "\n".join(texts), images, files


def _schema(response_format: Any) -> Any:
    kind = response_format.get("type") if isinstance(response_format, dict) else None
    if response_format in (None, {}) or kind == "text":
        return None
    if kind == "json_object":
        return {"type": "object"}
    named = response_format.get("json_schema") if kind == "json_schema" else None
    if isinstance(named, dict) and not absent(named.get("schema")):
        return named["schema"] or {"type": "object"}
    raise invalid(
        'response_format must have the type "text", "json_object", or "json_schema" with '
        "json_schema.schema"
    )
