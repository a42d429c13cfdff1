"""What a caller is shown of a turn: its result, and its events on the way."""

from collections.abc import Iterator
from dataclasses import replace

from bridge.catalog import Catalog, Entry
from bridge.core.events import (
    Event,
    GuardBlocked,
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
from bridge.core.result import Result, StopReason
from bridge.core.run import Listener, Run
from bridge.core.turn import Pause, Reply
from bridge.inputs import Arguments, to_entries

# Many clients never show a result's metadata, so the text tells of an early stop too.
NOTICES: dict[StopReason, str] = {
    "max_steps": "[Stopped early (max_steps): the step limit was reached.]",
    "max_tokens": "[Stopped early (max_tokens): the answer was cut off at the token limit.]",
    "loop": "[Stopped early (loop): the same tool calls kept giving the same results.]",
    "budget": "[Stopped early (budget): the limit on tokens, cost or time was reached.]",
    "refusal": "[Stopped (refusal): the model declined to answer.]",
}


def paused_result(pause: Pause, run: Run, token: str) -> Result:
    """The token stays out of the text, so that an application can answer and a model cannot."""
    calls = pause.waiting()
    names = ", ".join(dict.fromkeys(call.name for call in calls))
    notice = (
        f"[Paused (approval): {names} did not run, because it needs a person's approval first. "
        "Only the user's application can give that. If it does not ask them, tell the user that "
        "this was left undone.]"
    )
    result = _result("", notice, "approval", pause, run)
    result.calls, result.resume_token = calls, token
    return result


def result_of(
    reply: Reply, entry: Entry, arguments: Arguments, run: Run, files: list[Json] | None
) -> Result:
    transcript, reason = reply.transcript, reply.stop_reason
    result = _result(reply.text, NOTICES.get(reason, ""), reason, reply, run)
    result.continuation = reply.continuation
    result.answered_by = reply.answered_by
    result.files = files
    if reply.output:
        result.output, result.structured = reply.output.value, True
    if arguments.transcript:
        spoken = [arguments.turn.message, assistant(reply.text)]
        shared = entry.settings.share_transcript
        result.messages = to_entries(transcript.messages if shared else spoken)
    # A history from the store holds what the tools gave in earlier turns.
    if transcript.compacted and (entry.settings.share_transcript or not arguments.recalled):
        result.history = to_entries(transcript.history)
    return result


def _result(text: str, notice: str, reason: StopReason, end: Reply | Pause, run: Run) -> Result:
    return Result(
        "\n\n".join(filter(None, [text, notice])),
        reason,
        notice=notice,
        turn_id=run.turn_id,
        conversation_id=run.conversation_id,
        model=end.model,
        steps=end.transcript.steps,
        usage=run.usage,
        warnings=run.warnings,
    )


class ForCaller:
    """Passes events to an API, without what the caller may not see, and with all of the text."""

    def __init__(self, listener: Listener, catalog: Catalog) -> None:
        self._listener = listener
        self._entries = catalog.entries
        self._streamed = False  # in this step

    def __call__(self, run: Run, event: Event) -> None:
        if type(event) is TextDelta:  # first, as there is one for each token
            self._streamed = self._streamed or run.parent is None
        elif isinstance(event, (ToolStarted, ToolFinished, Note)):
            event = event if self._shares(run) else _blanked(event)
        elif isinstance(event, GuardBlocked) and event.call and not self._shares(run):
            event = replace(event, reason="")  # it is the call's result
        elif isinstance(event, ModelFinished):
            # What a sub-agent says is a tool's work, as far as its parent's caller is concerned.
            if run.parent and not self._shares(run.parent):
                event = replace(event, interim_text="")
        elif isinstance(event, TurnFinished):
            for delta in self._unsent(event.result) if run.streams else ():
                self._listener(run, run.placed(delta))
        elif run.parent is None and isinstance(event, (TextReset, StepStarted)):
            self._streamed = False
        self._listener(run, event)

    def _unsent(self, result: Result) -> Iterator[TextDelta]:
        answer = result.text.removesuffix(result.notice).removesuffix("\n\n" * bool(result.notice))
        if answer and not self._streamed:
            yield TextDelta(answer)
        if result.notice:
            gap = "\n\n" if answer or self._streamed else ""
            yield TextDelta(gap + result.notice, notice=True)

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
    return replace(event, call=call, result=event.result._replace(text="", media=()))
