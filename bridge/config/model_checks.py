"""Whether every model that is named exists, and every model that is used can be reached."""

import importlib.util
from collections.abc import Iterator, Mapping

from bridge.config.defaults import WHERE_TO_SET, Fault
from bridge.config.problems import KeyPath, suggest
from bridge.config.providers import BUILT_IN
from bridge.config.reading import Reading
from bridge.config.settings import Settings

LOCAL_EXTRA = ("ctranslate2", "huggingface_hub", "tokenizers")
_INSTALL = "install the embedded model with: pip install 'mcp-agent-bridge[local]'"


def check_models(settings: Settings, reading: Reading, faults: Mapping[str, Fault]) -> None:
    """`faults` are the providers that the environment has spoiled, with the reason."""
    for name, alias in settings.models.items():
        if name in ("auto", "embedded"):
            reading.reject(("models", name), "this name is reserved. Choose another")
        elif alias.provider not in settings.providers:
            _reject_unknown(("models", name, "model"), alias.model, settings, reading)
    reached = set()
    for key, reference, used in _references(settings, reading):
        try:
            provider = settings.model(reference).provider
        except ValueError:
            if reference not in reading.names("models"):
                _reject_unknown(key, reference, settings, reading)
            continue
        if used and provider not in reached:
            reached.add(provider)
            if fault := faults.get(provider):
                reading.reject(key, fault.message)
            elif lack := _lack(provider, reference, settings, reading):
                reading.reject(key, lack)


def _references(settings: Settings, reading: Reading) -> Iterator[tuple[KeyPath, str, bool]]:
    needs_default = any(
        agent.uses_default_model
        and not any(reading.rejected(("agents", name, key)) for key in ("model", "type"))
        for name, agent in settings.agents.items()
    )
    chains: list[tuple[KeyPath, list[str], bool]] = [
        (("default_model",), settings.default_model, needs_default),
        (("chat_api", "models"), settings.chat_api.models, settings.chat_api.enabled),
    ]
    for key, chain, used in chains:
        for index, reference in enumerate(chain):
            yield (*key, index), reference, used
    for name, agent in settings.agents.items():
        for what, key, reference in agent.references():
            if what == "models":
                yield ("agents", name, *key), reference, True


def _reject_unknown(key: KeyPath, reference: str, settings: Settings, reading: Reading) -> None:
    provider, _, model_id = reference.partition("/")
    if provider and model_id:
        if provider not in reading.names("providers"):
            fix = suggest(provider, settings.providers) if reading.has_room else ""
            reading.reject(key, f"there is no provider named {provider}. {fix}")
        return
    usual = f"Write provider/id, where the provider is one of: {', '.join(settings.providers)}"
    known = [*reading.names("models"), "auto", "embedded"]
    fix = suggest(reference, known, usual) if reading.has_room else ""
    reading.reject(key, f"{reference} is not an alias under models. {fix}")


def _lack(name: str, reference: str, settings: Settings, reading: Reading) -> str | None:
    provider = settings.providers[name]
    if provider.type == "embedded" and not all(map(importlib.util.find_spec, LOCAL_EXTRA)):
        if reference == "auto":
            return f"auto found no model. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or {_INSTALL}"
        return f"the `local` extra is missing. Choose another model, or {_INSTALL}"
    variable = BUILT_IN[name].key_variable if provider.built_in else None
    given = provider.api_key or provider.api_key_command
    written = any(reading.written("providers", name, key) for key in ("api_key", "api_key_command"))
    if variable and not (given or written):
        return (
            f"the provider {name} has no key. Set {variable} {WHERE_TO_SET}, "
            f"or set providers.{name}.api_key"
        )
    return None
