"""What agents.yaml says of context, binds and guards, put on the built agents."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from bridge.agents import Entry, answer_form
from bridge.agents.policy import Policy
from bridge.config import ConfigError, Settings
from bridge.config.problems import KeyPath
from bridge.core.context import EVERY_NAME
from bridge.core.guards import CALL, RESULT
from bridge.tools.binds import BindCheck
from bridge.tools.hooks import load_guards
from bridge.tools.subagents import within_reach

log = logging.getLogger(__name__)


def with_policy(entry: Entry, settings: Settings) -> Entry:
    agent = entry.settings
    reach = within_reach(entry.name, settings)
    team = [settings.agents[name] for name in reach]
    bound = {name for each in team for name in each.bind.values()}
    for what, _, server in (named for each in team for named in each.references()):
        if what == "mcp_servers":
            bound.update(settings.mcp_servers[server].context_headers.values())
    bound.update(EVERY_NAME for each in team if each.sends_context)
    uses_context = bool(bound) or any(each.show_context or each.guards for each in team)
    entry = replace(entry, bound=frozenset(bound), uses_context=uses_context)
    if not (agent.guards or agent.bind):
        return entry
    guards = load_guards(agent.guards, ("agents", entry.name, "guards"), settings)
    unseen = [name for name in reach if settings.agents[name].acts_unseen]
    for guard in guards if unseen else ():
        if hasattr(guard.kind, CALL) or hasattr(guard.kind, RESULT):
            doubt = (
                f"{guard.name} cannot check the tools of {', '.join(unseen)}, which run elsewhere"
            )
            log.warning("%s", settings.problem(("agents", entry.name, "guards"), doubt))
    if unseen and agent.bind:
        doubt = f"cannot reach the tools of {', '.join(unseen)}, which run elsewhere"
        log.warning("%s", settings.problem(("agents", entry.name, "bind"), doubt))
    code = [*entry.code, *(each for guard in guards for each in guard.code.values())]
    return replace(entry, policy=Policy(guards, agent.bind, answer_form(agent)), code=code)


def default_policy(settings: Settings) -> Policy | None:
    """For an agent that a request brings with it. That has no tools, and so nothing to bind."""
    guards = load_guards(settings.default_guards, ("defaults", "guards"), settings)
    return Policy(guards) if guards else None


def check_binds(entries: Mapping[str, Entry], settings: Settings) -> None:
    """Raises `ConfigError` now, or has turns fail once the tool servers' lists show it.

    A bind may match a tool of any agent below its own, and one in `defaults` that of any agent.
    """
    holders: dict[KeyPath, list[Entry]] = {}
    for name, entry in entries.items():
        for parameter in entry.settings.bind:
            key = settings.written_at(("agents", name, "bind", parameter))
            holders.setdefault(key, []).append(entry)
    problems = []
    for key, bound in holders.items():
        reach = dict.fromkeys(name for each in bound for name in within_reach(each.name, settings))
        toolboxes = [toolbox for name in reach if (toolbox := entries[name].toolbox)]
        check = BindCheck(key, toolboxes)
        for toolbox in toolboxes:
            toolbox.bind_checks.append(check)
        for policy in filter(None, (each.policy for each in bound)):
            policy.checks.append(check)
        if fault := check.fault({}):
            problems.append(settings.problem(key, fault))
    if problems:
        raise ConfigError(problems)
