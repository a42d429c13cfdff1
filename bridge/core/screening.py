"""What stands between a model and its tools, in a run that has binds or guards.

A call is bound, guarded and bound again. Only then is it validated, approved and run.
"""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from bridge.core.guards import CALL, RESULT, Veto
from bridge.core.hooks import Copies, View, view_of
from bridge.core.messages import Json, ToolCall, ToolResult
from bridge.core.run import Run
from bridge.core.tool import MAX_CALLS_PER_STEP, Tool, ToolOutput, Toolset
from bridge.core.turn import Pause, Transcript, Turn

CHANGED = "its binds or guards have changed since it was approved. Call it again"
NEW_TOOL = "this tool was not on offer before the pause. Call it again"

_NOT_LETTERS = re.compile(r"[\W_]")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def parameters(tools: Toolset) -> frozenset[str]:
    return frozenset(name for tool in tools.by_name.values() for name in _declared(tool))


def shown(tools: Toolset, binds: Mapping[str, str]) -> Toolset:
    """The tools as the model is to see them, without their bound parameters."""
    hidden = tools.encoded(parameters).intersection(binds)
    return tools.encoded(_hider(hidden)) if hidden else tools


@cache  # `Toolset.encoded` goes by the function
def _hider(hidden: frozenset[str]) -> Callable[[Toolset], Toolset]:
    def without(tool: Tool) -> Tool:
        schema = dict(tool.schema)
        schema["properties"] = {k: v for k, v in _declared(tool).items() if k not in hidden}
        if required := [name for name in schema.pop("required", ()) if name not in hidden]:
            schema["required"] = required
        return replace(tool, schema=schema) if hidden & _declared(tool).keys() else tool

    return lambda tools: tools.with_tools(map(without, tools.by_name.values()))


def _declared(tool: Tool) -> Json:
    declared: Json = tool.schema.get("properties", {}) if tool.takes_binds else {}
    return declared


def needs_screen(turn: Turn, run: Run) -> bool:
    """Also if it had one when it paused, so that calls run as they were shown or not at all."""
    had_one = turn.resume and "screened" in turn.resume.pause.state
    return bool(run.binds or run.guards or had_one)


class Screen:
    """One loop's. `tools` are whole, with the parameters that the model does not see."""

    def __init__(self, transcript: Transcript, tools: Toolset, run: Run) -> None:
        self._transcript, self._tools, self._run = transcript, tools, run
        self._on_calls = [guard for guard in run.guards if guard.has(CALL)]
        self._on_results = [guard for guard in run.guards if guard.has(RESULT)]
        self._copies = {guard: Copies() for guard in run.guards}
        self._arguments: dict[str, Json] = {}  # of this step's calls, as they would run
        self.blocked: dict[str, str] = {}  # what the model is told, by the call's id

    @property
    def state(self) -> Json:
        """For a pause, after which the calls must run exactly as they were shown."""
        return {"screened": [self._rules, self._arguments, self.blocked]}

    @property
    def _rules(self) -> Json:
        return {"binds": dict(self._run.binds), "guards": [each.name for each in self._on_calls]}

    def final(self) -> list[ToolCall]:
        """The calls of the last message, as they are to run."""
        return [
            call._replace(input=self._arguments[call.id], problem=self.blocked.get(call.id))
            if call.id in self._arguments
            else call
            for call in self._transcript.messages[-1].calls
        ]

    async def calls(self) -> list[ToolCall]:
        """Screen those of the last message, and leave in it only arguments that have passed."""
        self._arguments, self.blocked = {}, {}
        messages = self._transcript.messages
        calls = messages[-1].calls[:MAX_CALLS_PER_STEP]
        kept = {call.id: await self._screened(call) for call in calls}
        if self._on_calls:
            messages[-1] = messages[-1].map_calls(
                lambda call: call._replace(input=kept.get(call.id, {}))
            )
        return self.final()

    async def go_on(self, pause: Pause, approved: Sequence[str]) -> None:
        """As `calls`, after a pause. They are screened anew only if agents.yaml has changed."""
        rules, arguments, blocked = pause.state.get("screened", (None, {}, {}))
        if rules == self._rules:
            self._arguments, self.blocked = arguments, blocked
            for call in self._transcript.messages[-1].calls:
                if (
                    call.id not in arguments
                    and call.name in self._tools.by_name
                    and not call.problem
                ):
                    blocked[call.id] = f"Not run: {NEW_TOOL}."
            return
        before = {call.id: call.input for call in self._transcript.messages[-1].calls} | arguments
        await self.calls()
        self.blocked |= blocked
        for key in approved:
            if self._arguments.get(key) != before[key]:
                self.blocked.setdefault(key, f"Not run: {CHANGED}.")

    async def result(self, call: ToolCall, output: ToolOutput) -> ToolOutput:
        """Raises `Veto`."""
        for guard in self._on_results:
            result = ToolResult(call.id, output.text, output.is_error, output.media)
            files = [each for each in output.media if each.text]  # each is shown as a result too
            results = [result, *(ToolResult(call.id, each.text) for each in files)]
            subjects = [(copy.deepcopy(call), each) for each in results]
            text, *texts = await guard.ask(RESULT, self._view(guard), subjects, self._run)
            changed = {
                file: file.with_text(new)
                for file, new in zip(files, texts, strict=True)
                if new not in (None, file.text)
            }
            media = [changed.get(each, each) for each in output.media]
            if text is not None and text != output.text:
                # A file with no text of its own may be the one that the result's text came from.
                media = [each for each in media if each.is_image or each.text]
                output = output._replace(text=text)
            output = output._replace(media=tuple(media))
        return output

    async def _screened(self, call: ToolCall) -> Json:
        """Gives the arguments for the transcript, which the model will read again."""
        tool = self._tools.by_name.get(call.name)
        if tool is None or call.problem:
            return {}
        arguments = self._bound(tool, call.input)
        try:
            for guard in self._on_calls:
                subject = call._replace(input=copy.deepcopy(arguments))
                (given,) = await guard.ask(CALL, self._view(guard), [(subject,)], self._run)
                arguments = arguments if given is None else self._bound(tool, given)
        except Veto as veto:
            veto.report(self._run, call)
            arguments, self.blocked[call.id] = {}, f"Not run, and left out here: {veto.message}"
        self._arguments[call.id] = arguments
        hidden = self._run.binds if tool.takes_binds else ()
        return {name: value for name, value in arguments.items() if name not in hidden}

    def _bound(self, tool: Tool, arguments: Json) -> Json:
        if not tool.takes_binds:
            return arguments
        binds, context, declared = self._run.binds, self._run.context, _declared(tool)
        # A tool may take more than it declares, and some read a name in any spelling.
        alike = {_letters(name) for name in binds}
        own = {k: v for k, v in arguments.items() if k in declared or _letters(k) not in alike}
        bound = (name for name in binds if name in declared)
        return own | {name: _typed(context[binds[name]], declared[name]) for name in bound}

    def _view(self, guard: Any) -> View:
        return view_of(self._run, self._transcript, self._tools, self._copies[guard])


def _letters(name: str) -> str:
    return _NOT_LETTERS.sub("", name).casefold()


def _typed(value: str, schema: Any) -> str | int | bool:
    """Only in its one spelling, or the users `7` and `07` would be the same customer."""
    options = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    kinds = str([each.get("type") for each in options if isinstance(each, dict)])
    if "string" in kinds:
        return value
    if "boolean" in kinds and value in ("true", "false"):
        return value == "true"
    is_number = "integer" in kinds or "number" in kinds
    return int(value) if is_number and _INTEGER.fullmatch(value) else value
