"""Settings in, agents out. Builds, and never runs or connects."""

from collections.abc import Sequence

from bridge.agents import build_remote
from bridge.agents.persona import Persona, PersonaAgent
from bridge.catalog.entry import Entry
from bridge.config import AgentSettings, ConfigError, Settings
from bridge.core.compaction import Compactor
from bridge.core.loop import LoopAgent
from bridge.core.model import Model
from bridge.core.run import Limits
from bridge.core.seal import Sealer
from bridge.core.slots import Slotted
from bridge.core.turn import Agent, Tier
from bridge.models.chains import Models
from bridge.models.structured import Structured
from bridge.schema import Schema
from bridge.schema.form import SchemaForm
from bridge.tools import Toolbox, ToolServers, load_hooks

TIERS: Sequence[Tier] = ("light", "medium", "heavy")


class Builder:
    def __init__(
        self, settings: Settings, models: Models, servers: ToolServers, sealer: Sealer
    ) -> None:
        self._settings = settings
        self._models = models
        self._servers = servers
        self._sealer = sealer
        self._built: dict[str, Entry] = {}

    def entries(self) -> dict[str, Entry]:
        """Every agent, in the file's order. Raises one `ConfigError` for all that fail."""
        problems = []
        for name in self._settings.agents:
            try:
                self._entry(name)
            except ConfigError as error:
                problems += [each for each in error.problems if each not in problems]
        if problems:
            raise ConfigError(problems)
        return {name: self._built[name] for name in self._settings.agents}

    def _entry(self, name: str) -> Entry:
        if name not in self._built:
            agent = self._settings.agents[name]
            build = self._standard if agent.type == "standard" else self._remote
            self._built[name] = build(name, agent)
        return self._built[name]

    def _remote(self, name: str, agent: AgentSettings) -> Entry:
        remote = build_remote(name, agent, self._sealer)
        return Entry(name, agent, _wrapped(remote, agent), _limits(agent), answerers=[remote])

    def _standard(self, name: str, agent: AgentSettings) -> Entry:
        references = agent.model or self._settings.default_model
        model = self._model(references)
        subagents = [self._entry(each) for each in agent.subagents]
        toolbox = Toolbox(name, self._settings, self._servers, self._subagent)
        hooks = load_hooks(name, self._settings)
        schema = agent.output_schema
        loop = LoopAgent(
            model,
            "\n\n".join(filter(None, [agent.instructions, toolbox.instructions])),
            tiers=self._tiers(agent, model),
            tools=toolbox,
            hooks=hooks,
            form=None if schema is None else SchemaForm(Schema(schema, trusted=True)),
            compactor=self._compactor(agent, references),
            parallel_tools=agent.parallel_tools,
            keep_interim_text=agent.keep_interim_text,
        )
        servers = {use.name: self._servers.dependency(use.name) for use in agent.mcp_servers}
        declared = self._settings.mcp_servers
        return Entry(
            name,
            agent,
            _wrapped(loop, agent),
            _limits(agent),
            model,
            toolbox,
            answerers=self._models.dependencies(references),
            required=[each for server, each in servers.items() if not declared[server].optional],
            optional=[
                *servers.values(),
                *self._models.dependencies([ref for tier in agent.tiers.values() for ref in tier]),
                *(each for subagent in subagents for each in subagent.dependencies),
            ],
            code=[
                *toolbox.code,
                *(each for hook in hooks for each in hook.code.values()),
                *dict.fromkeys(each for subagent in subagents for each in subagent.code),
            ],
        )

    def _subagent(self, name: str) -> tuple[Agent, Limits]:
        entry = self._entry(name)
        return entry.agent, entry.limits

    def _model(self, references: Sequence[str]) -> Model:
        return Structured(self._models.chain(references))

    def _tiers(self, agent: AgentSettings, model: Model) -> dict[Tier | None, Model]:
        """An unset tier falls to the next lighter one, and then to the agent's model."""
        tiers: dict[Tier | None, Model] = {}
        for tier in TIERS:
            if references := agent.tiers.get(tier):
                model = self._model(references)
            tiers[tier] = model
        return tiers

    def _compactor(self, agent: AgentSettings, own: Sequence[str]) -> Compactor | None:
        if agent.compaction is None:
            return None
        return Compactor(self._models.chain(agent.compaction.model or own), agent.compaction.at)


def _limits(agent: AgentSettings) -> Limits:
    return Limits(**agent.limits.model_dump(exclude={"max_concurrent"}))


def _wrapped(inner: Agent, agent: AgentSettings) -> Agent:
    if agent.persona:
        inner = PersonaAgent(Persona(**dict(agent.persona)), inner)
    return Slotted(inner, slots) if (slots := agent.limits.max_concurrent) else inner
