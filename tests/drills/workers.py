"""What `--workers` adds to a drill: Redis, and turns that need it to reach their end.

Every turn counts toward a rate, a slow one goes pending, and some pause for an approval. The next
request of such a turn reaches whichever process takes it.
"""

import re
from collections import Counter

import orjson

from tests.drills.load import Caller, tool_call
from tests.support.long_turns import ADA, SECRET

FOLLOWING = ("mcp", "mcp-legacy", "rest")  # the APIs on which a turn may be pending, or paused
MAX_WAIT = 0.3
MAX_REPEATS = 3


def shared_settings(redis):
    return {
        "server": {"redis_url": redis.url, "secret": SECRET, "max_wait": MAX_WAIT},
        "auth": {"keys": {"drill": {"key": ADA, "rate": "1000000/hour"}}},
    }


class Follower(Caller):
    """Collects and approves until a turn ends. It repeats only those requests, which is safe."""

    def __init__(self, url):
        super().__init__(url)
        self.sent = Counter()

    async def turn(self, route, agent, message):
        response = await super().turn(route, agent, message, ADA)
        while route in FOLLOWING and (step := _next_step(response)):
            self.sent[step[0]] += 1
            response = await self.send(*_request(route, *step), ADA)
            for _ in range(MAX_REPEATS):
                if response.status not in (0, 502):
                    break
                self.sent["repeated"] += 1
                response = await self.send(*_request(route, *step), ADA)
        return response

    def check(self):
        print(f"requests that took a turn further: {dict(self.sent)}")
        assert self.sent["get_reply"] and self.sent["resume"]


def _next_step(response):
    if response.status != 200 or not re.search(rb'"(pending|approval)"', response.body):
        return None
    events = re.findall(rb"^data:(.*)", response.body, re.MULTILINE)
    body = orjson.loads(events[-1] if events else response.body)
    fields = body["result"]["_meta"]["bridge/turn"] if "result" in body else body
    if fields["stop_reason"] == "pending":
        return "get_reply", {"handle": fields["handle"]}
    return "resume", {"resume_token": fields["resume_token"], "approve": True}


def _request(route, tool, arguments):
    if route == "rest":
        path = "/v1/resume" if tool == "resume" else "/v1/replies"
        return path, {"Content-Type": "application/json"}, arguments
    return tool_call(route, tool, arguments)
