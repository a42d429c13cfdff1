"""One agent's tools, gathered from all its sources."""

import hashlib
import logging
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

from bridge.config import ConfigError, Problem, ServerUse, Settings, StandardSettings
from bridge.config.problems import suggest
from bridge.core.errors import BridgeError
from bridge.core.messages import MAX_NAME_CHARS, spelled
from bridge.core.run import Run
from bridge.core.tool import Tool, Toolset
from bridge.schema.decoding import decoded
from bridge.tools.binds import BindCheck
from bridge.tools.functions import load_functions
from bridge.tools.loading import Offer
from bridge.tools.mcp import Listing, ToolServers
from bridge.tools.skills import load_skills
from bridge.tools.subagents import Agents, handoff_tool, subagent_tool, within_reach

ASSEMBLIES_KEPT = 8  # turns differ in the servers that are down, and in their callers' lists

# Those whose tools are known at the start. An earlier one's tool keeps its name in a clash, and
# the prompt calls `read_skill` by its name.
SOURCES = (load_skills, load_functions)


log = logging.getLogger(__name__)

T = TypeVar("T")
Listings = dict[str, Listing | None]  # by server; None: never yet seen

_DIGEST_CHARS = 6


class _Assembly(NamedTuple):
    tools: Toolset
    warnings: list[str]
    strays: dict[int, str]  # what is wrong with the `approve` pattern at each index


class Toolbox:
    """A `ToolSupply`. Built without network I/O; raises `ConfigError`."""

    def __init__(
        self,
        name: str,
        agent: StandardSettings,
        settings: Settings,
        servers: ToolServers,
        agents: Agents,
    ) -> None:
        self._name, self._settings, self._servers = name, settings, servers
        self._agent = agent
        self._own_tools, self.instructions = _local_tools(name, agent, settings)
        self.code = [tool.code for tool in self._own_tools if tool.code]
        self._subagents = {
            subagent_tool(sub, settings, agents): _Holdings(sub, settings)
            for sub in dict.fromkeys(self._agent.subagents)
        } | {handoff_tool(to, settings): _Holdings(to, settings) for to in agent.handoffs}
        self._used = list(dict.fromkeys(use.name for use in self._agent.mcp_servers))
        self._personal = [n for n in self._used if servers.dependency(n).lists_for_each_caller]
        further = [use.name for each in self._subagents.values() for use in each.uses]
        self._watched = list(dict.fromkeys([*self._used, *further]))
        self.bind_checks: list[BindCheck] = []  # the catalog adds those that hold for this agent
        self._last_opened: Toolset | None = None
        self._assembled = lru_cache(ASSEMBLIES_KEPT)(self._assemble)
        if strays := self._assembly(dict.fromkeys(self._watched)).strays:
            key = ("agents", name, "approve")
            raise ConfigError(settings.problem((*key, i), text) for i, text in strays.items())

    async def open(self, run: Run) -> Toolset:
        opened = await self._servers.open(self._used, run)
        down = tuple(name for name in self._used if name not in opened)
        assembly = self._assembly(self._latest() | opened, down)
        if assembly.strays:
            raise BridgeError("internal", self._describe(assembly))
        if run.binds:
            self._last_opened = self._last_opened if down else assembly.tools
            for check in self.bind_checks:
                if check.parameter in run.binds:
                    check.insist(opened)
        for warning in assembly.warnings:
            run.warn(warning)
        return run.substitute(assembly.tools) if run.substitute else assembly.tools

    def known(self) -> Toolset | None:
        """The tools as last listed, or None while one of the agent's servers has never been."""
        latest = self._latest()
        return self._assembly(latest).tools if all(latest[name] for name in self._used) else None

    def known_with(self, opened: Mapping[str, Listing]) -> Toolset | None:
        """As `known`, for the caller who got these lists. No other's stands in for one of its."""
        lists = self._latest() | dict.fromkeys(self._personal)
        lists |= {name: opened[name] for name in self._used if name in opened}
        return self._assembly(lists).tools if all(lists[name] for name in self._used) else None

    def last_known(self) -> Toolset | None:
        """As the latest turn had them, if a server lists for each caller, and else as `known`."""
        own = self._last_opened if self._personal else None
        return self.known() if own is None else own

    @property
    def problem(self) -> str | None:
        """Why turns fail until agents.yaml is fixed."""
        assembly = self._assembly(self._latest())
        return self._describe(assembly) if assembly.strays else None

    def _describe(self, assembly: _Assembly) -> str:
        return f"agents.{self._name}.approve: {' '.join(assembly.strays.values())}"

    def _latest(self) -> Listings:
        return {name: self._servers.dependency(name).listing for name in self._watched}

    def _assembly(self, listings: Listings, down: tuple[str, ...] = ()) -> _Assembly:
        return self._assembled(down, *listings.items())

    def _assemble(self, down: Sequence[str], *lists: tuple[str, Listing | None]) -> _Assembly:
        listings = dict(lists)
        local = [*self._own_tools, *(h.mark(tool, listings) for tool, h in self._subagents.items())]
        # A server that is down still has its last list named and matched, so that nothing shifts.
        wanted: dict[Tool, str | None] = dict.fromkeys(local)
        warnings = []
        for use in self._agent.mcp_servers:
            if listing := listings[use.name]:
                wanted |= dict.fromkeys(_allowed(use, listing.tools), use.name)
                warnings += _allowed(use, listing.left_out)
                _log_idle_filters(self._name, use, [*listing.tools, *listing.left_out])
        names = _names(wanted)
        gated, strays = self._gate(names, [name for name in self._used if not listings[name]])
        offered = [
            replace(tool, name=name, decode=partial(decoded, tool.schema))
            for name, tool in names.items()
            if wanted[tool] not in down
        ]
        serving = (
            listings[each] for each in dict.fromkeys(wanted.values()) if each and each not in down
        )
        said = "\n\n".join(each.instructions for each in serving if each and each.instructions)
        return _Assembly(Toolset(offered, gated, said), warnings, strays)

    def _gate(
        self, names: dict[str, Tool], unlisted: Sequence[str]
    ) -> tuple[set[str], dict[int, str]]:
        gated, strays = set(), {}
        for index, pattern in enumerate(self._agent.approve):
            # By every spelling, or a tool would slip past `*_delete` by having been shortened.
            matches = {
                name
                for name, tool in names.items()
                if any(fnmatchcase(each, pattern) for each in (name, tool.name, spelled(tool.name)))
            }
            gated |= matches
            if not matches and not any(_could_match(pattern, server) for server in unlisted):
                fix = suggest(pattern, [*names, *(f"{server}__*" for server in unlisted)])
                fix = fix or 'Remove it, or write "*" for every tool'
                strays[index] = f"{pattern} matches no tool. {fix}"
        return gated, strays


class _Holdings:
    """What another agent can reach, which decides whether turning to it is read-only."""

    def __init__(self, name: str, settings: Settings) -> None:
        every = {each: settings.agents[each] for each in within_reach(name, settings)}
        reach = {key: each for key, each in every.items() if isinstance(each, StandardSettings)}
        self.uses = [use for agent in reach.values() for use in agent.mcp_servers]
        self._opaque = any(each.acts_unseen for each in every.values())
        self._functions = [
            tool for each in reach.items() for tool in load_functions(*each, settings).tools
        ]

    def mark(self, tool: Tool, listings: Listings) -> Tool:
        held = list(self._functions)
        for use in self.uses:
            if not (listing := listings[use.name]):
                return tool
            held += _allowed(use, listing.tools)
        if self._opaque:
            return tool
        return replace(
            tool,
            read_only=all(each.read_only for each in held),
            destructive=any(each.destructive for each in held),
        )


def _local_tools(name: str, agent: StandardSettings, settings: Settings) -> Offer:
    offers: list[Offer] = []
    problems: list[Problem] = []
    for load in SOURCES:
        try:
            offers.append(load(name, agent, settings))
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(problems)
    instructions = "\n\n".join(filter(None, (each.instructions for each in offers)))
    return Offer([tool for each in offers for tool in each.tools], instructions)


def _allowed(use: ServerUse, by_name: dict[str, T]) -> list[T]:
    return [
        value
        for name, value in by_name.items()
        if (use.allow is None or any(fnmatchcase(name, pattern) for pattern in use.allow))
        and not any(fnmatchcase(name, pattern) for pattern in use.deny)
    ]


def _log_idle_filters(agent: str, use: ServerUse, names: Sequence[str]) -> None:
    """A mistyped `deny` leaves its tool on offer. It is no error, since the tool may yet come."""
    for pattern in (*(use.allow or ()), *use.deny):
        if not any(fnmatchcase(name, pattern) for name in names):
            fix = suggest(pattern, names)
            log.warning("agent %s: %s matches no tool of %s. %s", agent, pattern, use.name, fix)


def _names(tools: Iterable[Tool]) -> dict[str, Tool]:
    names: dict[str, Tool] = {}
    for tool in tools:
        names[legal_name(tool.name, names)] = tool
    return names


def _could_match(pattern: str, server: str) -> bool:
    start = re.split(r"[*?\[]", pattern)[0]
    return any(
        start.startswith(prefix) or (start != pattern and prefix.startswith(start))
        for prefix in (f"{server}__", f"{spelled(server)}__")
    )


def legal_name(wanted: str, taken: Container[str]) -> str:
    """`wanted` if it is legal and free, or else a likeness that ends in a digest of it.

    A fixed name gets its digest even with no rival in sight, so that it keeps its meaning in
    callers' histories when a server adds tools.
    """
    name, seed = wanted, wanted.encode(errors="backslashreplace")
    while name in taken or len(name) > MAX_NAME_CHARS or spelled(name) != name:
        seed = hashlib.sha256(seed).digest()
        likeness = spelled(wanted)[: MAX_NAME_CHARS - _DIGEST_CHARS - 1]
        name = f"{likeness}_{seed.hex()[:_DIGEST_CHARS]}"
    return name
