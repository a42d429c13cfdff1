"""A shop whose tools note whom they acted for, and turns that say whom they are for."""

import json

from tests.support.apis import Outcome, bearer, openai_client, over_mcp, over_rest
from tests.support.bridge import LEGACY, MODERN

SHOP = {
    "shop.py": '''
import json
from pathlib import Path


def _note(*entry):
    with Path(__file__).with_name("ran.jsonl").open("a") as file:
        print(json.dumps(entry), file=file)


def orders(customer_id: str, search: str = "") -> str:
    """List a customer's orders."""
    _note("orders", customer_id, search)
    return f"orders of {customer_id} {search}"


def refund(customer_id: str, amount: int) -> str:
    """Pay money back."""
    _note("refund", customer_id, amount)
    return f"refunded {amount} to {customer_id}"
'''
}
CLERK = {"functions": ["shop.py:orders", "shop.py:refund"], "approve": ["refund"]}
BIND = {"bind": {"customer_id": "user"}}


def ran(folder):
    ledger = folder / "ran.jsonl"
    return [json.loads(line) for line in ledger.read_text().splitlines()] if ledger.exists() else []


def traces(folder):
    files = sorted((folder / "traces").glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


async def post(bridge, path, key=None, **body):
    return (await bridge.http.post(path, json=body, headers=bearer(key))).json()


async def say(bridge, message="hello", agent="assistant", key=None, **body):
    return await post(bridge, f"/v1/agents/{agent}/messages", key, message=message, **body)


def _mcp(era):
    async def ask(bridge, message, user, **options):
        return await over_mcp(
            era, bridge, message, meta={"bridge/context": {"user": user}}, **options
        )

    return ask


def _rest(stream):
    async def ask(bridge, message, user, **options):
        return await over_rest(stream, bridge, message, context={"user": user}, **options)

    return ask


async def _completions(bridge, message, user, agent="assistant", key=None):
    messages = [{"role": "user", "content": message}]
    client = openai_client(bridge, key)
    reply = await client.chat.completions.create(model=agent, messages=messages, user=user)
    return Outcome(reply.choices[0].message.content, reply.bridge)


async def _responses(bridge, message, user, agent="assistant", key=None, **more):
    client = openai_client(bridge, key)
    reply = await client.responses.create(model=agent, input=message, user=user, **more)
    return Outcome(reply.output_text, reply.bridge | {"id": reply.id})


# Each takes a turn for the user that the application names.
ROUTES = {
    "mcp": _mcp(MODERN),
    "mcp-legacy": _mcp(LEGACY),
    "rest": _rest(False),
    "rest-stream": _rest(True),
    "completions": _completions,
    "responses": _responses,
}
