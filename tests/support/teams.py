"""Teams whose agents each follow a script of their own, in whatever order they are asked."""

import re
from collections import defaultdict, deque

from tests.support.bridge import messages_of
from tests.support.long_turns import CLERK


def team(*plain, **agents):
    """A configuration. Each agent with a model has instructions that say who it is."""
    agents = {**agents, **{name: {} for name in plain}}
    for name, keys in agents.items():
        if "type" not in keys:
            agents[name] = {"instructions": f"You are <{name}>.", **keys}
    return {"agents": agents}


def workflow(*steps, **keys):
    return {"type": "workflow", "steps": list(steps), **keys}


def link(bridge, **keys):
    return {"type": "bridge", "url": bridge.url, "agent": "contracts", **keys}


def clerk(**keys):
    return {**CLERK, **keys}


def who(request):
    return re.search(r"You are <([\w-]+)>", request.text)[1]


class Cast:
    """Answers for the scripted model. An agent whose script has run out says `NAME's answer`."""

    def __init__(self, model, **scripts):
        self.seen = defaultdict(list)
        self._scripts = defaultdict(deque, {name: deque(each) for name, each in scripts.items()})
        model.respond = self._respond

    def _respond(self, request):
        name = who(request)
        self.seen[name].append(request)
        reply = self._scripts[name].popleft() if self._scripts[name] else f"{name}'s answer"
        return reply(request) if callable(reply) else reply


async def post(bridge, agent="assistant", headers=None, **body):
    body = {"message": "Go", **body}
    return await bridge.http.post(f"/v1/agents/{agent}/messages", json=body, headers=headers)


async def ask(bridge, agent="assistant", **body):
    return (await post(bridge, agent, **body)).json()


async def decide(bridge, paused, approve=True, **more):
    body = {"resume_token": paused["resume_token"], "approve": approve, **more}
    return (await bridge.http.post("/v1/resume", json=body)).json()


async def stream(bridge, agent="assistant", **body):
    return messages_of(await post(bridge, agent, stream=True, **body))


def deltas(events):
    return [each["text"] for each in events if each["event"] == "text_delta"]
