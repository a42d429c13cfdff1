"""The one way in. APIs translate a request, call the service, and translate its result."""

import asyncio
import difflib
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from bridge.catalog import Catalog, Entry
from bridge.config import Settings
from bridge.core.errors import BridgeError
from bridge.core.messages import Json
from bridge.core.run import Caller
from bridge.core.text import clip
from bridge.core.turn import Result
from bridge.inputs import read_arguments
from bridge.service.admission import Admission
from bridge.service.approvals import Approvals
from bridge.service.long.turns import LongTurns
from bridge.service.paused import Carried
from bridge.service.requests import Call
from bridge.service.store.redis import needs_shared_store, open_redis
from bridge.service.turns import Read, Turns
from bridge.telemetry import Telemetry

__all__ = ["Call", "Service", "needs_shared_store"]


class Service:
    """Enter it to start the catalog's connections; leaving it ends turns and closes them."""

    def __init__(self, catalog: Catalog, *, stdio: bool = False) -> None:
        self.catalog = catalog
        self.stdio = stdio
        self.draining = False
        self._redis = open_redis(catalog.settings)
        self.telemetry = Telemetry(catalog.settings)
        self._admission = Admission(catalog.settings.server, self.telemetry.metrics, self._redis)
        self._approvals = approvals = Approvals(self._redis)
        self._turns = Turns(self._admission, approvals, self.telemetry)
        self.long = LongTurns(
            self._turns, approvals, self._redis, lambda: self.catalog, self.agent, stdio=stdio
        )
        self._retiring: set[asyncio.Task[None]] = set()
        self._warm = False

    async def __aenter__(self) -> "Service":
        self.catalog.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.abort()
        await self.settle()
        await self._approvals.close()
        if self._redis:
            await self._redis.close()
        await asyncio.gather(self.catalog.close(), *self._retiring)
        await asyncio.to_thread(self.telemetry.close)

    @property
    def settings(self) -> Settings:
        return self.catalog.settings

    @property
    def ready(self) -> bool:
        self._warm = self._warm or not self.catalog.loading
        return self._warm and not self.draining

    def swap(self, catalog: Catalog) -> None:
        """Serve `catalog` from now on. Running turns keep the old one, which closes after them."""
        old, self.catalog = self.catalog, catalog
        catalog.start()
        self._admission.configure(catalog.settings.server)
        self.telemetry.configure(catalog.settings)
        closing = asyncio.create_task(old.close())
        self._retiring.add(closing)
        closing.add_done_callback(self._retiring.discard)

    def abort(self) -> None:
        """End every turn with an error, detached ones too."""
        self._turns.abort()
        self.long.detached.abort()

    async def settle(self) -> None:
        """Return once no turn runs, and the results of detached ones are stored."""
        detached, idle = self.long.detached.tasks, self._turns.idle
        while detached or not idle.is_set():
            await (asyncio.wait(detached) if detached else idle.wait())

    def agents(self, caller: Caller) -> list[Entry]:
        return [entry for name, entry in self.catalog.exposed.items() if caller.may_use(name)]

    def agent(self, name: str, caller: Caller) -> Entry:
        """An agent that the caller may not use looks exactly like one that does not exist."""
        entry = self.catalog.exposed.get(name)
        if entry and caller.may_use(name):
            return entry
        name, names = clip(name, 80), [each.name for each in self.agents(caller)]
        choices = ", ".join(difflib.get_close_matches(name, names, n=10, cutoff=0)) or "none"
        raise BridgeError("not_found", f"there is no agent {name!r}. Agents: {choices}")

    def health(self, caller: Caller, agent: str | None = None) -> Json:
        entries = [self.agent(agent, caller)] if agent else self.agents(caller)
        agents = {entry.name: entry.health() for entry in entries}
        unwell = [name for name, health in agents.items() if health["status"] != "ok"]
        all_down = all(health["status"] == "error" for health in agents.values())
        return {
            "status": "ok" if not unwell else "error" if all_down else "degraded",
            "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
            "message": f"Not healthy: {', '.join(unwell)}" if unwell else "All agents are healthy",
            "agents": agents,
        }

    async def send_message(self, agent: str, arguments: Mapping[str, Any], call: Call) -> Result:
        roots = self.settings.server.image_roots if self.stdio else ()
        read = partial(read_arguments, arguments, image_roots=roots)
        carried = Carried(arguments.get("response_schema"))

        async def work(call: Call) -> Result:
            entry = self.agent(agent, call.caller)
            return await self._turns.run(self.catalog, entry, read, call, carried)

        return await self.long.run(agent, work, call)

    async def run(self, entry: Entry, read: Read, call: Call) -> Result:
        """One turn of `entry`, which is from the current catalog, or built on it just now."""
        return await self._turns.run(self.catalog, entry, read, call, Carried())
