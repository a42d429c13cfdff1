"""Chat Completions as compatible servers really send it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.core.errors import BridgeError
from bridge.models.codec import DONE, EventParser
from tests.support.lab import WEATHER, results
from tests.support.models import Events, Raw


def stream(*deltas, finish="stop", **last):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Events(*chunks, {"choices": [{"delta": {}, "finish_reason": finish}], **last}, "[DONE]")


def piece(arguments, name=None, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


A, B, START = '{"city":"A"}', '{"city":"B"}', '{"city":'
TWO_CALLS = {
    "no index": [piece(START, "w", id="a"), piece('"A"}'), piece(B, "w", id="b")],
    "all index 0": [piece(A, "w", id="a", index=0), piece(B, "w", id="b", index=0)],
    "interleaved": [
        piece(START, "w", id="a", index=0),
        piece(START, "w", id="b", index=1),
        piece('"A"}', index=0),
        piece('"B"}', index=1),
    ],
    "id and name repeated": [
        piece(START, "w", id="a", index=0),
        piece('"A"}', "w", id="a", index=0),
        piece(B, "w", id="b", index=1),
    ],
    "index only at first": [
        piece(START, "w", id="a", index=0),
        piece('"A"}'),
        piece(B, "w", id="b"),
    ],
    "one id for all": [piece(A, "w", id="a", index=0), piece(B, "w", id="a", index=1)],
    "no id and no index": [piece(A, "w"), piece(B, "w", id="")],
    "objects, or encoded twice": [piece({"city": "A"}, "w"), piece(r'"{\"city\":\"B\"}"', "v")],
}


@pytest.mark.parametrize("deltas", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_streamed_calls_are_told_apart(open_lab, model, deltas):
    model.script(stream(*deltas))
    message = (await open_lab().ask(tools=WEATHER)).message
    assert [call.input for call in message.calls] == [{"city": "A"}, {"city": "B"}]


async def test_a_finish_for_calls_without_any_is_an_answer(open_lab, model):
    model.script(stream({"content": [{"type": "text", "text": "Done."}]}, finish="tool_calls"))
    completion = await open_lab().ask(tools=WEATHER)
    assert (completion.message.parts, completion.finish) == (("Done.",), "end")


async def test_each_kind_of_reasoning_is_echoed(open_lab, model):
    lab, signed = open_lab(), {"google": {"thought_signature": "sig"}}
    model.script(
        stream(
            {"reasoning": "a", "reasoning_details": [{"data": "d"}]},
            {"reasoning": "b", "content": "<think>c</think>"},
            piece("{}", "weather", id="1", extra_content=signed),
            piece("{}", "weather", id="2"),
        )
    )
    message = (await lab.ask(tools=WEATHER)).message
    await lab.ask("hi", message, results(message), tools=WEATHER)
    sent = model.requests[1].body["messages"][2]
    assert (message.text, sent["content"]) == ("", "<think>c</think>")
    assert (sent["reasoning"], sent["reasoning_details"]) == ("ab", [{"data": "d"}])
    assert [call.get("extra_content") for call in sent["tool_calls"]] == [signed, None]


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("\n<think>\nhm </thin\n</think>\n\nYes.", "Yes."),
        ("hm\n</think>\n\nYes.", "Yes."),
        ("<thing> Yes.", "<thing> Yes."),
        ("<th", "<th"),
        ("Write <think> and\n</think>\n", "Write <think> and\n</think>\n"),
    ],
)
async def test_think_tags_stay_out_of_the_answer(open_lab, model, written, answer):
    lab = open_lab(main={"unopened_thought": True})
    model.script(stream(*({"content": letter} for letter in written)))
    assert (await lab.ask(streams=True)).message.text == lab.heard == answer
    assert "hm </thin" not in str(lab.events)


async def test_a_body_is_read_as_what_it_is(open_lab, model):
    lab, plain = open_lab(), rb'{"choices": [{"message": {"content": "a\ud83d b"}}], "usage": null}'
    model.script(Raw(plain, content_type="text/event-stream"), Raw(stream({"content": "c"}).body))
    assert (await lab.ask(streams=True)).message.text == lab.heard == "a? b"
    assert (await lab.ask()).message.text == "c"


async def test_a_failed_hermes_turn_is_an_error_and_is_not_repeated(open_lab, model):
    lab, hermes = open_lab(), {"failed": True, "error": "no disk"}
    choice = {"message": {"content": "Sorry."}, "finish_reason": "error"}
    for reply in (
        Raw({"choices": [choice], "hermes": hermes}),
        Raw({"error": {"message": "no disk", "hermes": {"failed": True}}}, 502),
        stream({"content": "Sorry."}, finish="error", hermes=hermes, error={"message": "no disk"}),
    ):
        model.script(reply)
        with pytest.raises(BridgeError, match=r"upstream_error: .*no disk"):
            await lab.ask()
    cut = {"hermes": {"failed": False, "partial": True}, "error": {"message": "truncated"}}
    progress = Events({"tool": "terminal", "status": "running"}).body
    model.script(Raw(progress + stream({"content": "So"}, finish="length", **cut).body))
    assert (await lab.ask()).finish == "max_tokens"


async def test_any_finish_reason_of_error_fails(open_lab, model):
    model.respond = lambda _: stream({"content": "Sorry."}, finish="error")
    with pytest.raises(BridgeError, match="ended with error"):
        await open_lab().ask()


STREAM = (
    ': comment\r\nevent: a\r\ndata: {"a": "é"}\r\n\r\ndata:{"b":\ndata: 1}\n\ndata:\n\n'
    'data: {"c": 2}\nerror: {"code": 500}\n\ndata: [DONE]\n\n'
).encode()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.sets(st.integers(0, len(STREAM))))
def test_a_stream_may_be_cut_anywhere(cuts):
    events, edges = EventParser(), [0, *sorted(cuts)]
    chunks = [STREAM[start:end] for start, end in zip(edges, [*edges[1:], None], strict=True)]
    values = [value for chunk in chunks for value in events.feed(chunk)]
    assert values == [{"a": "é"}, {"b": 1}, {"c": 2}, {"error": {"code": 500}}, DONE]
