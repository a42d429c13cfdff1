"""`type: standard`: a model with tools, in the bridge's own loop."""

from collections.abc import Sequence

from bridge.agents import Entry, Parts, answer_form
from bridge.config import StandardSettings
from bridge.core.compaction import Compactor
from bridge.core.loop import LoopAgent
from bridge.core.model import Model
from bridge.core.tool import ToolSupply
from bridge.core.turn import Tier
from bridge.models.chains import Models
from bridge.models.structured import Structured
from bridge.tools import Toolbox, load_hooks

Settings = StandardSettings

TIERS: Sequence[Tier] = ("light", "medium", "heavy")


def build(name: str, agent: StandardSettings, parts: Parts) -> Entry:
    settings, models = parts.settings, parts.models
    chain = agent.model or settings.default_model
    model = _model(agent, chain, models)
    toolbox = Toolbox(name, agent, settings, parts.servers, lambda sub: parts.entry(sub).delegate)
    hooks = load_hooks(name, agent, settings)
    loop = LoopAgent(
        model,
        "\n\n".join(filter(None, [agent.instructions, toolbox.instructions])),
        tiers=_tiers(agent, model, models),
        tools=_supply(toolbox, name, agent, parts),
        hooks=hooks,
        form=answer_form(agent),
        compactor=_compactor(agent, chain, models),
        parallel_tools=agent.parallel_tools,
        keep_interim_text=agent.keep_interim_text,
    )
    servers = {use.name: parts.servers.dependency(use.name) for use in agent.mcp_servers}
    of_tiers = [reference for tier in agent.tiers.values() for reference in tier]
    permitted = [*chain, *of_tiers, *agent.generate.models] if agent.generate else []
    return Entry(
        name,
        agent,
        loop,
        model,
        toolbox,
        answerers=models.dependencies(chain),
        required=[each for key, each in servers.items() if not settings.mcp_servers[key].optional],
        optional=[
            *servers.values(),
            *models.dependencies(of_tiers),
        ],
        code=[
            *toolbox.code,
            *(each for hook in hooks for each in hook.code.values()),
        ],
        tiers=list(agent.tiers),
        generates_with=list(dict.fromkeys(permitted)),
    )


def _model(agent: StandardSettings, chain: Sequence[str], models: Models) -> Model:
    model = Structured(models.chain(chain))
    if agent.tool_search is None:
        return model
    from bridge.models.deferring import Deferring

    return Deferring(model)


def _supply(toolbox: Toolbox, name: str, agent: StandardSettings, parts: Parts) -> ToolSupply:
    if agent.tool_search is None:
        return toolbox
    from bridge.tools.search import ToolSearch  # which brings SQLite with it

    return ToolSearch(toolbox, name, agent, parts.settings)


def _tiers(agent: StandardSettings, model: Model, models: Models) -> dict[Tier | None, Model]:
    """An unset tier falls to the next lighter one, and then to the agent's model."""
    tiers: dict[Tier | None, Model] = {}
    for tier in TIERS:
        if chain := agent.tiers.get(tier):
            model = _model(agent, chain, models)
        tiers[tier] = model
    return tiers


def _compactor(agent: StandardSettings, own: Sequence[str], models: Models) -> Compactor | None:
    if agent.compaction is None:
        return None
    return Compactor(models.chain(agent.compaction.model or own), agent.compaction.at)
