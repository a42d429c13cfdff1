"""A request of the Responses API, as send_message's arguments."""

from typing import Any

from bridge.core.messages import Json
from bridge.inputs.completions import conversation_arguments, follow_up_arguments, format_schema
from bridge.inputs.values import absent, invalid, read_text

ID_PREFIX = "resp_"  # the rest of a response's id is its continuation


def response_arguments(body: Json) -> Json:
    """History reads this API's items as they are, so little differs from Chat Completions."""
    if not absent(body.get("conversation")):
        raise invalid("the bridge has no conversations to name. Send the earlier items in input")
    items = _items(body.get("input"))
    if not absent(instructions := body.get("instructions")):
        items = [{"role": "system", "content": instructions}, *items]
    text = body.get("text")
    schema = format_schema(text.get("format") if isinstance(text, dict) else None, "text.format")
    if absent(previous := body.get("previous_response_id")):
        return {**conversation_arguments(items, "input"), "response_schema": schema}
    continuation = read_text(previous, "previous_response_id").strip().removeprefix(ID_PREFIX)
    if absent(continuation):
        raise invalid("previous_response_id must be the id of an earlier response")
    return {**follow_up_arguments(items), "continuation": continuation, "response_schema": schema}


def _items(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if not isinstance(given, list):
        raise invalid("input must be text, or a list that ends with the user's message")
    # The agent would answer well, having forgotten what it said.
    if any(isinstance(item, dict) and item.get("type") == "item_reference" for item in given):
        raise invalid(
            "input has an item_reference, but the bridge stores no items. Send the item itself, "
            "as clients do when their option `store` is false"
        )
    return given
