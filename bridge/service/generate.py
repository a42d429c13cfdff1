"""Direct generation: an agent's model alone, with no instructions, tools or history."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bridge.catalog import Catalog, Entry
from bridge.core.errors import BridgeError
from bridge.core.loop import LoopAgent
from bridge.core.messages import Json, user
from bridge.core.model import Model
from bridge.core.turn import Result, Turn
from bridge.inputs import Arguments, absent, read_form, read_text
from bridge.models.structured import Structured
from bridge.service import Call, Service

ARGUMENTS = ("prompt", "system_prompt", "override_model", "response_schema")


async def generate(
    service: Service, agent: str, arguments: Mapping[str, Any], call: Call
) -> Result:
    entry = service.agent(agent, call.caller)
    if entry.settings.generate is None or entry.model is None:
        raise BridgeError(
            "not_found", f"{agent} does not offer generate. Set `generate: true` on it"
        )
    override = _optional(arguments, "override_model").strip()
    model = _permitted(service.catalog, entry, override) if override else entry.model

    async def read() -> Arguments:
        if any(name not in ARGUMENTS and not absent(value) for name, value in arguments.items()):
            raise BridgeError("invalid_request", f"generate takes only {', '.join(ARGUMENTS)}")
        prompt = read_text(arguments.get("prompt"), "prompt")
        if not prompt.strip():
            raise BridgeError("invalid_request", "prompt is empty. Send the text for the model")
        form = read_form(arguments.get("response_schema"))
        instructions = _optional(arguments, "system_prompt")
        return Arguments(Turn(user(prompt), form=form, instructions=instructions))

    return await service.run(replace(entry, agent=LoopAgent(model)), read, call)


def generated(result: Result) -> Json:
    shown = ("model", "usage", "stop_reason", "warnings", "turn_id")
    return {
        "content": result.text,
        "output": result.output.value if result.output else None,
        **{name: result.fields[name] for name in shown},
    }


def _optional(arguments: Mapping[str, Any], name: str) -> str:
    return "" if absent(arguments.get(name)) else read_text(arguments[name], name)


def _permitted(catalog: Catalog, entry: Entry, wanted: str) -> Model:
    agent = entry.settings
    references = [
        *(agent.model or catalog.settings.default_model),
        *(reference for tier in agent.tiers.values() for reference in tier),
        *(agent.generate.models if agent.generate else ()),
    ]
    if reference := catalog.reference_to(wanted, among=references):
        return Structured(catalog.models.chain([reference]))
    choices = ", ".join(dict.fromkeys(references))
    raise BridgeError(
        "invalid_request", f"override_model is not permitted for {entry.name}. Use one of {choices}"
    )
