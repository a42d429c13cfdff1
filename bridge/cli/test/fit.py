"""Mistakes in a case that show only beside the agents: mostly names that lead nowhere."""

import asyncio
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from bridge.catalog import Catalog
from bridge.cli.terminal import note
from bridge.cli.test.cases import Case, Written
from bridge.cli.test.stand_ins import is_real, unseen
from bridge.config import Problem
from bridge.config.problems import KeyPath, suggest
from bridge.core.errors import BridgeError
from bridge.core.tool import FIND_TOOLS
from bridge.inputs import read_arguments
from bridge.tools.subagents import within_reach

Faults = Iterator[tuple[KeyPath, str]]


async def misfits(cases: Sequence[Case], catalog: Catalog, *, remote: bool) -> list[Problem]:
    servers = [each for each in catalog.dependencies if each.health.kind == "mcp_server"]
    await asyncio.gather(*(each.probe() for each in servers))  # which lists their tools
    teams = {name: _AgentsInReach(name, catalog) for name in catalog.exposed}
    for name in sorted({each for team in teams.values() for each in team.unlisted}):
        note(f"warning: not all tools of {name} are listed, so their names cannot be checked")
    problems = []
    for case in cases:
        if not remote:
            faults = teams[case.written.agent].faults(case.written)
            problems += [case.problem(*fault) for fault in faults]
        try:
            await read_arguments(case.arguments, documents=catalog.models.documents)
        except BridgeError as error:
            problems.append(case.problem((), error.message))
    return problems


class _AgentsInReach:
    """An agent, and all that it may turn to."""

    def __init__(self, name: str, catalog: Catalog) -> None:
        self._settings = settings = catalog.settings
        entries = [catalog.entries[each] for each in within_reach(name, settings)]
        known = {each.name: each.toolbox.known() for each in entries if each.toolbox}
        self.unlisted = [agent for agent, tools in known.items() if tools is None]
        self._tools = sorted({tool for each in known.values() if each for tool in each.by_name})
        # What is reported as a call, and takes no stand-in.
        self._reported = [step.name for each in entries for step in each.steps]
        if any(getattr(each.settings, "tool_search", None) for each in entries):
            self._reported.append(FIND_TOOLS)
        self._unseen = [each.name for each in entries if each.settings.acts_unseen]

    def faults(self, case: Written) -> Faults:
        for name in unseen(case.agent, self._settings):
            if name != case.agent and not is_real(name, case):
                why = f"its step {name} has tools that no stand-in can reach"
                yield ("agent",), f"{why}. To let it run, add `real: [{name}]`"
        if self.unlisted:
            return
        for name in case.tools:
            if name not in self._tools:
                yield ("tools", name), self._stray(name, case, self._tools)
        for index, pattern in enumerate(case.real):
            yield from self._unmatched(("real", index), pattern, case, self._unseen)
        if not self._unseen:  # which may report calls of any name
            for index, (pattern, _) in enumerate(case.expect.calls):
                yield from self._unmatched(
                    ("expect", "calls", index), pattern, case, self._reported
                )
            for index, pattern in enumerate(case.expect.never_calls):
                key = ("expect", "never_calls", index)
                yield from self._unmatched(key, pattern, case, self._reported)

    def _unmatched(self, key: KeyPath, pattern: str, case: Written, others: list[str]) -> Faults:
        names = [*self._tools, *others]
        if not any(fnmatchcase(name, pattern) for name in names):
            yield key, self._stray(pattern, case, names)

    def _stray(self, name: str, case: Written, names: list[str]) -> str:
        if case.agent in self._unseen:
            return f"the bridge cannot see or replace the tools of {case.agent}. Remove it"
        fix = suggest(name, names) or "Remove it"
        return f"neither {case.agent} nor an agent below it has a tool {name}. {fix}"
