"""Text that this process keeps for a while: bounded in number and in size, shared out, expiring."""

import asyncio
import heapq
from collections import OrderedDict
from itertools import count
from typing import NamedTuple


class _Item(NamedTuple):
    value: str
    owner: str
    timer: asyncio.TimerHandle


class MemoryStore:
    """When it is full, the owner who holds most of what is short gives up their oldest item.

    The caches of cachetools know no owners, so one caller could push out all the others.
    """

    def __init__(self, max_items: int, max_chars: float = float("inf")) -> None:
        self._items: dict[str, _Item] = {}
        self._keys: dict[str, OrderedDict[str, None]] = {}  # of each owner, oldest first
        self._places = _Quota(max_items)
        self._chars = _Quota(max_chars)

    def get(self, key: str) -> str | None:
        return self._items[key].value if key in self._items else None

    def put(self, key: str, value: str, seconds: float, owner: str) -> list[str]:
        """Gives the keys that had to make room. The new item is never among them."""
        self._drop(key)
        dropped = []
        for room, needed in ((self._chars, len(value)), (self._places, 1)):
            while (giver := room.who_gives_way(owner, needed)) is not None:
                dropped.append(next(iter(self._keys[giver])))
                self._drop(dropped[-1])
        # A timer, so that an idle process forgets on time too.
        timer = asyncio.get_running_loop().call_later(seconds, self._drop, key)
        self._items[key] = _Item(value, owner, timer)
        self._keys.setdefault(owner, OrderedDict())[key] = None
        self._places.add(owner, 1)
        self._chars.add(owner, len(value))
        return dropped

    def renew(self, key: str, seconds: float) -> str | None:
        """As `get`, and the item counts as new."""
        if (item := self._items.get(key)) is None:
            return None
        item.timer.cancel()
        timer = asyncio.get_running_loop().call_later(seconds, self._drop, key)
        self._items[key] = item._replace(timer=timer)
        self._keys[item.owner].move_to_end(key)
        return item.value

    def resize(self, max_chars: float) -> None:
        """It holds from the next `put`."""
        self._chars.limit = max_chars

    def _drop(self, key: str) -> None:
        if key in self._items:
            value, owner, timer = self._items.pop(key)
            timer.cancel()
            del self._keys[owner][key]
            if not self._keys[owner]:
                del self._keys[owner]
            self._places.add(owner, -1)
            self._chars.add(owner, -len(value))


class _Holding(NamedTuple):
    """Sorts the largest first, and among equals the one that changed longest ago."""

    negated: int
    change: int
    owner: str


class _Quota:
    """How much of one limit each owner has taken. A step costs the logarithm of their number."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._taken = 0
        self._holdings: dict[str, _Holding] = {}
        self._heap: list[_Holding] = []  # outdated ones too, until they surface or are too many
        self._changes = count()

    def add(self, owner: str, amount: int) -> None:
        self._taken += amount
        if held := self._held(owner) + amount:
            self._holdings[owner] = _Holding(-held, next(self._changes), owner)
            heapq.heappush(self._heap, self._holdings[owner])
        else:
            self._holdings.pop(owner, None)
        if len(self._heap) > 2 * len(self._holdings):
            self._heap = list(self._holdings.values())
            heapq.heapify(self._heap)

    def who_gives_way(self, owner: str, needed: int) -> str | None:
        """None if there is room, or nothing left to give. What `owner` needs counts as theirs."""
        if self._taken + needed <= self.limit or not self._holdings:
            return None
        while self._holdings.get(self._heap[0].owner) is not self._heap[0]:
            heapq.heappop(self._heap)
        largest, own = self._heap[0].owner, self._held(owner)
        return owner if own and own + needed >= self._held(largest) else largest

    def _held(self, owner: str) -> int:
        return -self._holdings[owner].negated if owner in self._holdings else 0
