"""The models of one catalog: where they are, how they are doing, and chains of them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from bridge.config import ModelSettings, ProviderSettings, Settings
from bridge.core.dependency import Dependency, Health
from bridge.core.model import Model
from bridge.documents.reader import Documents
from bridge.kinds import provider_kind
from bridge.models.api import ServedModel
from bridge.models.fallback import Candidate, CoolDown, Fallback
from bridge.models.prices import cost_at, look_up
from bridge.models.provider import FOREIGN, Calls, Once, Provider, load_transports


class _Entry(NamedTuple):
    candidate: Candidate
    dependency: Dependency


class Models:
    def __init__(self, settings: Settings, previous: "Models | None" = None) -> None:
        self._settings = settings
        self._calls: dict[str, Calls] = previous._calls if previous else defaultdict(Calls)
        self.documents: Documents = previous.documents if previous else Documents()
        self._transports = Once(load_transports)
        self._providers: dict[str, Provider] = {}
        self._entries: dict[str, _Entry] = {}  # by settings, since aliases may differ in options
        self._states: dict[str, tuple[Health, CoolDown]] = {}  # by provider/id

    def chain(self, references: Sequence[str]) -> Model:
        return Fallback([entry.candidate for entry in self._look_up(references)], self.documents)

    def dependencies(self, references: Sequence[str]) -> list[Dependency]:
        return [entry.dependency for entry in self._look_up(references)]

    def has_price(self, reference: str) -> bool:
        """Whether a cost limit counts that model. Slow, where it loads the published prices."""
        model = self._settings.model(reference)
        provider = self._settings.providers[model.provider]
        url, vendor = provider.base_url or "", provider.type in ("anthropic", "openai")
        if model.price or not (vendor or url.startswith("https:")):
            return model.price is not None
        return look_up(model.id, url, provider.type if vendor else None) is not None

    def foreign(self, provider: ProviderSettings, model_id: str) -> Model:
        """A model at an endpoint that a caller named. Nothing about it is kept."""
        foreign = Provider(FOREIGN, provider, self._transports, Calls())
        settings = ModelSettings(model=f"{FOREIGN}/{model_id}")
        model = provider_kind(provider.type).build(
            settings, foreign, Health("model", settings.model)
        )
        return Fallback([Candidate(model, provider.max_retries, label=FOREIGN)], self.documents)

    async def close(self) -> None:
        for entry in self._entries.values():
            await entry.dependency.close()
        if self._transports.asked:
            await (await self._transports.get()).close()

    def _look_up(self, references: Sequence[str]) -> list[_Entry]:
        models = {repr(model): model for model in map(self._settings.model, references)}
        for key, model in models.items():
            if key not in self._entries:
                self._entries[key] = self._build(model)
        return [self._entries[key] for key in models]

    def _build(self, settings: ModelSettings) -> _Entry:
        name, provider = settings.provider, self._settings.providers[settings.provider]
        fresh = Health("model", settings.model), CoolDown()
        health, cool_down = self._states.setdefault(settings.model, fresh)
        if name not in self._providers:
            self._providers[name] = Provider(name, provider, self._transports, self._calls[name])
        build = provider_kind(provider.type).build
        model: ServedModel = build(settings, self._providers[name], health)
        price = partial(cost_at, settings.price) if settings.price else None
        return _Entry(Candidate(model, provider.max_retries, cool_down, price), model)
