"""What a caller is shown of a turn: its result, and its events on the way."""

from dataclasses import replace

from bridge.catalog import Catalog, Entry
from bridge.core.events import (
    Event,
    ModelFinished,
    Note,
    StepStarted,
    TextDelta,
    TextReset,
    ToolFinished,
    ToolStarted,
    TurnFinished,
)
from bridge.core.messages import Json, assistant
from bridge.core.run import Listener, Run
from bridge.core.turn import Reply, Result, StopReason
from bridge.inputs import Arguments, to_entries

# Many clients never show a result's metadata, so the text tells of an early stop too.
NOTICES: dict[StopReason, str] = {
    "max_steps": "[Stopped early (max_steps): the step limit was reached.]",
    "max_tokens": "[Stopped early (max_tokens): the answer was cut off at the token limit.]",
    "loop": "[Stopped early (loop): the same tool calls kept giving the same results.]",
    "budget": "[Stopped early (budget): the limit on tokens, cost or time was reached.]",
    "refusal": "[Stopped (refusal): the model declined to answer.]",
}


def _fields(reply: Reply, run: Run) -> Json:
    return {
        "turn_id": run.turn_id,
        "conversation_id": run.conversation_id,
        "model": reply.model,
        "stop_reason": reply.stop_reason,
        "steps": reply.transcript.steps,
        "usage": run.usage._asdict(),
        "warnings": run.warnings,
        "messages": [],
    }


def paused_result(reply: Reply, run: Run, token: str) -> Result:
    """The token stays out of the text, so that an application can answer and a model cannot."""
    calls = [{"id": call.id, "name": call.name, "input": call.input} for call in reply.calls]
    names = ", ".join(dict.fromkeys(call.name for call in reply.calls))
    text = (
        f"[Paused (approval): {names} did not run, because it needs a person's approval first. "
        "Only the user's application can give that. If it does not ask them, tell the user that "
        "this was left undone.]"
    )
    fields = {**_fields(reply, run), "calls": calls, "resume_token": token}
    return Result(text, None, "approval", run.usage, fields)


def result_of(reply: Reply, entry: Entry, arguments: Arguments, run: Run) -> Result:
    transcript, fields = reply.transcript, _fields(reply, run)
    if arguments.transcript:
        spoken = [arguments.turn.message, assistant(reply.text)]
        redis = entry.settings.share_transcript
        fields["messages"] = to_entries(transcript.messages if redis else spoken)
    if transcript.compacted:
        fields["history"] = to_entries(transcript.history)
    if reply.continuation:
        fields["continuation"] = reply.continuation
    text = "\n\n".join(filter(None, [reply.text, NOTICES.get(reply.stop_reason)]))
    return Result(text, reply.output, reply.stop_reason, run.usage, fields)


class Relay:
    """Passes events to an API, without what the caller may not see, and with all of the text."""

    def __init__(self, listener: Listener, catalog: Catalog) -> None:
        self._listener = listener
        self._entries = catalog.entries
        self._streamed = False  # in this step

    def __call__(self, run: Run, event: Event) -> None:
        if isinstance(event, ToolStarted | ToolFinished | Note):
            event = event if self._shares(run) else _blanked(event)
        elif isinstance(event, ModelFinished):
            # What a sub-agent says is a tool's work, as far as its parent's caller is concerned.
            if run.parent and not self._shares(run.parent):
                event = replace(event, interim_text="")
        elif isinstance(event, TurnFinished):
            if run.streams and (rest := self._unsent(event.result)):
                self._listener(run, TextDelta(rest))
        elif run.parent is None and isinstance(event, TextDelta | TextReset | StepStarted):
            self._streamed = isinstance(event, TextDelta)
        self._listener(run, event)

    def _unsent(self, result: Result) -> str:
        if not self._streamed:
            return result.text
        paused = result.stop_reason == "approval"
        notice = result.text if paused else NOTICES.get(result.stop_reason)
        return f"\n\n{notice}" if notice else ""

    def _shares(self, run: Run) -> bool:
        entry = self._entries.get(run.agent)
        shares = entry is None or entry.settings.share_transcript
        return shares and (run.parent is None or self._shares(run.parent))


def _blanked(event: ToolStarted | ToolFinished | Note) -> Event:
    if isinstance(event, Note):  # a hook may quote what it saw
        return replace(event, text="")
    call = event.call._replace(input={}, problem=None)
    if isinstance(event, ToolStarted):
        return replace(event, call=call)
    return replace(event, call=call, result=event.result._replace(text="", images=()))
