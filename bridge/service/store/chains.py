"""Values that each name the one before them, so that chains with one beginning share it.

A chain is always used from its end to its beginning. So a link is never older than those that
follow it, and whatever expires or makes room is an end: all that is left is whole.
"""

import hashlib
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from bridge.service.store.memory import MemoryStore
from bridge.service.store.redis import PREFIX, RedisStore

MAX_LINKS = 200_000  # in memory, where each takes more than its text


class Retention(NamedTuple):
    seconds: float  # from a link's last use
    chars: int  # of all links. Whoever holds most gives up the one that they used longest ago


class Chains(Protocol):
    """Keys hold no space. Both methods may raise `RedisDown`."""

    async def add(
        self, key: str, before: str, value: str, owner: str, retention: Retention
    ) -> bool:
        """`before` is empty for a beginning. False if the chain is broken; `key` is then free."""

    async def read(self, key: str, retention: Retention, weigh: Callable[[int], None]) -> list[str]:
        """The chain's values from its beginning, or none. `weigh` is told their size first."""


def open_chains(redis: RedisStore | None) -> Chains:
    return RedisChains(redis) if redis else MemoryChains()


class MemoryChains:
    def __init__(self) -> None:
        self._memory = MemoryStore(MAX_LINKS)

    async def add(
        self, key: str, before: str, value: str, owner: str, retention: Retention
    ) -> bool:
        if before and not self._use(before, retention):  # which makes it the last to give way
            return False
        self._memory.resize(retention.chars)
        self._memory.put(key, f"{before} {value}", retention.seconds, owner)
        return bool(self._use(key, retention))

    async def read(self, key: str, retention: Retention, weigh: Callable[[int], None]) -> list[str]:
        links = self._use(key, retention)
        weigh(sum(map(len, links)))
        return [link.partition(" ")[2] for link in reversed(links)]

    def _use(self, key: str, retention: Retention) -> list[str]:
        links = []
        while key:
            if (link := self._memory.renew(key, retention.seconds)) is None:
                return []
            links.append(link)
            key = link[: link.index(" ")]
        return links


# The limit is for all replicas together, so the accounts are in Redis too: `due` and each owner's
# list hold "owner key size" by the time that it expires, `held` the owners by size, and `taken`
# the sum. A link is a hash of `before`, `value` and its `entry` in those lists.
_USE = """
local at, key, life = ARGV[1], ARGV[2], tonumber(ARGV[3])
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local function last(name)
  if redis.call('PTTL', name) < life then redis.call('PEXPIRE', name, life) end
end
local function use(key)
  local keys, size = {}, 0
  while key ~= '' do
    local before, entry = unpack(redis.call('HMGET', at .. key, 'before', 'entry'))
    if not before then return {}, 0 end
    keys[#keys + 1] = key
    local owner, own = string.match(entry, '(%S+) %S+ (%d+)')
    local due = string.format('%.0f', now + life * 1000 + #keys)
    redis.call('PEXPIRE', at .. key, life)
    for _, list in ipairs({at .. 'due', at .. 'of:' .. owner}) do
      redis.call('ZADD', list, due, entry)
      last(list)
    end
    key, size = before, size + own
  end
  last(at .. 'held')
  last(at .. 'taken')
  return keys, size
end
"""
_ADD = """
local before, value, owner, limit = ARGV[4], ARGV[5], ARGV[6], tonumber(ARGV[7])
local function count(owner, size)
  redis.call('INCRBY', at .. 'taken', size)
  if tonumber(redis.call('ZINCRBY', at .. 'held', size, owner)) <= 0 then
    redis.call('ZREM', at .. 'held', owner)
  end
  last(at .. 'held')
  last(at .. 'taken')
end
local function drop(entry)
  local owner, key, size = string.match(entry, '(%S+) (%S+) (%d+)')
  redis.call('DEL', at .. key)
  redis.call('ZREM', at .. 'of:' .. owner, entry)
  if redis.call('ZREM', at .. 'due', entry) == 1 then count(owner, -size) end
end
local function oldest(list, by)
  return redis.call('ZRANGEBYSCORE', at .. list, '-inf', by, 'LIMIT', 0, 1)[1]
end
local past, size = string.format('%.0f', now), #before + #value + 1
if redis.call('EXISTS', at .. key) == 0 then  -- or else this is a retry
  if before ~= '' and #use(before) == 0 then return nil end
  while tonumber(redis.call('GET', at .. 'taken') or 0) + size > limit do
    local entry = oldest('due', past)
    if not entry then
      local largest, most = unpack(redis.call('ZREVRANGE', at .. 'held', 0, 0, 'WITHSCORES'))
      local own = redis.call('ZSCORE', at .. 'held', owner)
      local giver = own and own + size >= tonumber(most) and owner or largest
      entry = giver and oldest('of:' .. giver, '+inf') or oldest('due', '+inf')
    end
    if not entry then break end
    drop(entry)
  end
  for _ = 1, 2 do  -- more than are added, so the accounts of expired links do not pile up
    local entry = oldest('due', past)
    if entry then drop(entry) end
  end
  local entry = owner .. ' ' .. key .. ' ' .. size
  redis.call('HSET', at .. key, 'before', before, 'value', value, 'entry', entry)
  count(owner, size)
end
if #use(key) > 0 then return 'whole' end
drop(redis.call('HGET', at .. key, 'entry'))
"""
_SIZE = "return tostring(select(2, use(key)))"
_READ = """
local values = {}
while key ~= '' do
  local before, value = unpack(redis.call('HMGET', at .. key, 'before', 'value'))
  if not before then return '' end
  key, values[#values + 1] = before, value
end
return table.concat(values, ' ')
"""


class RedisChains:
    def __init__(self, redis: RedisStore) -> None:
        self._redis = redis

    async def add(
        self, key: str, before: str, value: str, owner: str, retention: Retention
    ) -> bool:
        nameless = hashlib.sha256(repr(owner).encode()).hexdigest()[:32]
        return bool(await self._run(_ADD, key, retention, before, value, nameless, retention.chars))

    async def read(self, key: str, retention: Retention, weigh: Callable[[int], None]) -> list[str]:
        weigh(int(await self._run(_SIZE, key, retention)))
        return (await self._run(_READ, key, retention)).split()[::-1]

    async def _run(self, script: str, key: str, retention: Retention, *more: str | int) -> str:
        life = math.ceil(retention.seconds * 1000)
        return await self._redis.run(_USE + script, [], f"{PREFIX}chain:", key, life, *more) or ""
