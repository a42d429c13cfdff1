"""Who gives way when a store is full, at sizes too small to be reached through the wire."""

import random
from collections import Counter

from bridge.service import marks
from bridge.service.store.memory import MemoryStore
from tests.support.long_turns import ADA, AUTH, BOB, TOOLS, gated, resume
from tests.support.models import Call


async def test_a_caller_with_many_tokens_voids_only_their_own(start, model, monkeypatch):
    monkeypatch.setattr(marks, "MAX_MARKS", 3)
    bridge = await start(gated(auth=AUTH), files=TOOLS)
    model.script(*(Call("pay", {"to": "Eve"}) for _ in range(5)))
    bobs, oldest, *_, newest = [await bridge.send(key=key) for key in (BOB, *[ADA] * 4)]

    assert "not known here" in (await resume(bridge, oldest, key=ADA)).text
    assert (await resume(bridge, newest, key=ADA)).text == "ok"
    assert (await resume(bridge, bobs, key=BOB)).text == "ok"


async def test_whoever_holds_most_of_what_is_short_gives_up_their_oldest():
    dice, shelf, kept = random.Random(1), MemoryStore(20, max_chars=150), {}
    short_of = Counter()
    for number in range(3000):
        key, owner, size = str(number), dice.choice("aaaabbcdefg"), dice.choice([1, 1, 2, 9, 30])
        for dropped in shelf.put(key, "x" * size, 60, owner):
            by_size = sum(each for _, each in kept.values()) + size > 150
            assert by_size or len(kept) == 20
            held = Counter()
            for whose, each in kept.values():
                held[whose] += each if by_size else 1
            if owner in held:
                held[owner] += size if by_size else 1
            giver = kept[dropped][0]
            assert held[giver] == max(held.values())
            assert dropped == next(each for each in kept if kept[each][0] == giver)
            assert shelf.get(dropped) is None
            del kept[dropped]
            short_of[by_size] += 1
        kept[key] = owner, size
        assert len(kept) <= 20 and sum(each for _, each in kept.values()) <= 150
        assert all(shelf.get(each) for each in kept)
    assert min(short_of[True], short_of[False]) > 100


async def test_among_equals_the_oldest_goes():
    shelf = MemoryStore(2)
    assert [shelf.put(name, "x", 60, name) for name in "abcd"] == [[], [], ["a"], ["b"]]
