import asyncio

from tests.support.waiting import until

KEYS = {"greedy": "k" * 32, "modest": "m" * 32}


async def test_one_keys_slow_patterns_do_not_hold_up_anothers_check(start, model):
    keys = {name: {"key": key} for name, key in KEYS.items()}
    bridge = await start({"auth": {"keys": keys}})
    # Too long for the quick check, so that it needs a thread too.
    text = "a" * 10_000
    model.respond = lambda request: f'"{text}"' if "modest" in request.text else f'"{"a" * 60}!"'

    def send(name, pattern):
        schema = {"type": "string", "pattern": pattern}
        return bridge.send(name, key=KEYS[name], response_schema=schema)

    slow = [asyncio.create_task(send("greedy", "^(a|aa)+$")) for _ in range(8)]
    try:
        await until(lambda: len(model.requests) == len(slow))
        assert not (await send("modest", "^a+$")).is_error
        assert sum(each.done() for each in slow) < len(slow) / 2
    finally:
        for each in slow:
            each.cancel()
        await asyncio.gather(*slow, return_exceptions=True)
