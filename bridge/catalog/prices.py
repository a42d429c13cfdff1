"""A budget in dollars must be able to count every model that its caller can reach."""

from collections.abc import Iterable, Iterator

from bridge.config import AuthSettings, ConfigError, Problem, Settings
from bridge.config.problems import KeyPath
from bridge.models.chains import Models
from bridge.tools.subagents import within_reach


def models_under(name: str, settings: Settings) -> set[str]:
    """Those of an agent and of all that it may ask, whose cost is its own."""
    models: set[str] = set()
    for agent in map(settings.agents.__getitem__, within_reach(name, settings)):
        models.update(settings.default_model if agent.uses_default_model else ())
        models.update(used.name for used in agent.references() if used.what == "models")
    return models


def check_prices(settings: Settings, exposed: Iterable[str], models: Models) -> None:
    """Raises `ConfigError`."""
    auth, problems = settings.auth, list[Problem]()
    if not isinstance(auth, AuthSettings):
        return

    def unpriced(key: KeyPath, agents: list[str] | None, chat_api: bool) -> Iterator[Problem]:
        names = [name for name in exposed if agents is None or name in agents]
        used = {model for name in names for model in models_under(name, settings)}
        if chat_api and settings.chat_api.enabled:
            used.update(settings.default_model, settings.chat_api.models)
        for model in sorted(each for each in used if not models.has_price(each)):
            fix = "Give it a price under models, or count tokens instead"
            yield settings.problem((*key, "budget", "usd"), f"{model} has no known price. {fix}")

    for name, key in auth.keys.items():
        if key.budget and key.budget.usd is not None:
            problems += unpriced(("auth", "keys", name), key.agents, key.chat_api)
    if auth.jwt and auth.jwt.budget and auth.jwt.budget.usd is not None:
        problems += unpriced(("auth", "jwt"), None, False)
    if problems:
        raise ConfigError(problems)
