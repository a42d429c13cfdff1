"""Redis or Valkey, where replicas find each other's handles and approvals. Every key expires."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar

from bridge.config import AuthSettings, ConfigError, Settings
from bridge.core.errors import BridgeError

T = TypeVar("T")

PREFIX = "agent-bridge:"
TIMEOUT_SECONDS = 3.0
TICK_SECONDS = 0.05
REST_SECONDS = 5.0  # after a failure, before a `Breaker` has Redis tried again
MAX_CONNECTIONS = 64

log = logging.getLogger(__name__)


class RedisDown(BridgeError):
    def __init__(self) -> None:
        super().__init__(
            "overloaded",
            "the store that replicas share (server.redis_url) does not answer. Try again shortly",
            retry_after=TIMEOUT_SECONDS,
        )


class Breaker:
    """Spares turns the wait for a Redis that is down, where they can be counted without it."""

    def __init__(self) -> None:
        self._rest_until = 0.0

    @property
    def tripped(self) -> bool:
        return bool(self._rest_until)

    def may_try(self) -> bool:
        if time.monotonic() < self._rest_until:
            return False
        if self.tripped:  # this turn finds out whether Redis is back; no other waits for it
            self.trip()
        return True

    def trip(self) -> None:
        self._rest_until = time.monotonic() + REST_SECONDS

    def reset(self) -> None:
        self._rest_until = 0.0


def needs_shared_store(settings: Settings) -> str | None:
    """Why several processes cannot serve these settings, if they cannot."""
    if settings.server.redis_url:
        return None
    if settings.server.max_wait is not None:
        return "server.max_wait is set, and only the process that issued a handle knows it"
    auth = settings.auth if isinstance(settings.auth, AuthSettings) else AuthSettings()
    if any(each and each.budget for each in (auth.jwt, *auth.keys.values())):
        return "a caller has a budget, and each process would grant the whole of it"
    if gated := next((name for name, agent in settings.agents.items() if agent.asks), None):
        why = ".approve is set" if settings.agents[gated].type == "standard" else " may pause"
        return f"agents.{gated}{why}, and only the process that paused a turn resumes it"
    for name, agent in settings.agents.items():
        if agent.keep_session and not agent.remote_session:
            return f"agents.{name}.keep_session is set, and only one process has each conversation"
    return None


def open_redis(settings: Settings, on_failure: Callable[[], None]) -> "RedisStore | None":
    """Connects only when first used, so a bridge starts while Redis is down."""
    if settings.server.redis_url is None:
        return None
    if find_spec("redis") is None:
        fix = "needs the redis package. Install mcp-agent-bridge with its `redis` extra"
        raise ConfigError([settings.problem(("server", "redis_url"), fix)])
    if not settings.server.secret:
        log.warning("set server.secret: without it, replicas cannot read what the others store")
    return RedisStore(settings.server.redis_url, on_failure)


class RedisStore:
    """Each method has done its work, or raises `RedisDown`. Redis may then do it all the same."""

    def __init__(self, url: str, on_failure: Callable[[], None]) -> None:
        from redis import RedisError
        from redis.asyncio import BlockingConnectionPool, Redis
        from redis.asyncio.retry import Retry
        from redis.backoff import NoBackoff

        self.pool = BlockingConnectionPool.from_url(
            url,
            max_connections=MAX_CONNECTIONS,
            decode_responses=True,
            socket_timeout=None,  # `ask` keeps the time
            socket_connect_timeout=None,
            retry=Retry(NoBackoff(), 1),  # once, for a connection that Redis has dropped
        )
        self._client: Any = Redis.from_pool(self.pool)  # its replies are typed as wide unions
        self._errors = (RedisError, OSError)
        self._connections = asyncio.Semaphore(MAX_CONNECTIONS)
        self._on_failure = on_failure
        self._failures = 0
        self._down = False

    @property
    def patience(self) -> float:
        """No command is given up for Redis's silence in fewer seconds."""
        return TIMEOUT_SECONDS

    async def put(self, key: str, value: str, seconds: float) -> None:
        await self.ask(lambda: self._client.set(PREFIX + key, value, ex=math.ceil(seconds)))

    async def get(self, key: str) -> tuple[str | None, float]:
        """The value, and the seconds that it has left."""
        both = self._client.pipeline().get(PREFIX + key).pttl(PREFIX + key)
        value, milliseconds = await self.ask(both.execute)
        return value, milliseconds / 1000

    async def run(self, script: str, keys: list[str], *arguments: str | int) -> str | None:
        """A Lua script, which Redis runs as one step."""
        names = [PREFIX + key for key in keys]
        command = partial(self._client.eval, script, len(names), *names, *arguments)
        reply: str | None = await self.ask(command)
        return reply

    async def delete(self, keys: list[str]) -> None:
        await self.ask(lambda: self._client.delete(*(PREFIX + key for key in keys)))

    async def close(self) -> None:
        await self._client.aclose()

    async def ask(self, command: Callable[[], Awaitable[T]]) -> T:
        """Only Redis's own silence counts: not the wait for a connection, nor a busy process."""
        failures = self._failures
        async with self._connections:
            if self._down and self._failures > failures:  # found out while this one waited
                raise RedisDown
            try:
                async with _listening_for(self.patience):
                    reply = await command()
            except self._errors as error:
                if not self._down:
                    log.warning("Redis does not answer: %s: %s", type(error).__name__, error)
                self._down = True
                self._failures += 1
                self._on_failure()
                raise RedisDown from None
        if self._down:
            log.info("Redis answers again")
        self._down = False
        return reply


@asynccontextmanager
async def _listening_for(seconds: float) -> AsyncIterator[None]:
    """A time-out in ticks. However long a burst of requests holds the event loop, that is one."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def tick(left: int) -> None:
        nonlocal timer
        if left:
            timer = loop.call_later(TICK_SECONDS, tick, left - 1)
        else:
            deadline.reschedule(0)

    async with asyncio.timeout(None) as deadline:
        timer = loop.call_later(TICK_SECONDS, tick, math.ceil(seconds / TICK_SECONDS))
        try:
            yield
        finally:
            timer.cancel()
