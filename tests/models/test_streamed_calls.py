"""Arguments that are cut, repeated and led in every manner make the calls that were meant."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.core.messages import ToolCall
from bridge.models.chat import ChatReader
from bridge.models.codec import DONE
from bridge.models.messages import MessagesReader
from bridge.models.responses import ResponsesReader
from tests.models.test_chat_dialects import piece, stream
from tests.support.lab import WEATHER

MANNERS = {
    "in pieces": lambda pieces: pieces,
    "then whole again": lambda pieces: [*pieces, "".join(pieces)],
    "twice over": lambda pieces: pieces * 2,
    "all so far, each time": lambda pieces: list(itertools.accumulate(pieces)),
    "all so far, then again": lambda pieces: [*itertools.accumulate(pieces), "".join(pieces)],
}
LEADS = ([], [""], ["{}"], ["", "{}"])
REPEATED = ((), ("id",), ("name",), ("id", "name"))

# Braces and quotes in texts are what a guess at a call's end trips over.
words = st.sampled_from(["", "a", "}", "{", "}{", '{"a":', '"', "\\", " ", "é🙂", "{}"])
values = st.recursive(
    words | st.integers(0, 9) | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
inputs = st.dictionaries(st.sampled_from(["a", "b"]), values, max_size=2)


def cut(text, places):
    return [text[start:end] for start, end in itertools.pairwise([0, *sorted(places), len(text)])]


@st.composite
def sendings(draw):
    value = draw(inputs)
    text = json.dumps(
        value, ensure_ascii=draw(st.booleans()), indent=draw(st.sampled_from([None, 1]))
    )
    pieces = cut(text, draw(st.sets(st.integers(1, len(text) - 1))))
    return value, draw(st.sampled_from(LEADS)) + draw(st.sampled_from([*MANNERS.values()]))(pieces)


def deltas(id_, index, pieces, repeated):
    for place, text in enumerate(pieces):
        given = {"id": id_} if not place or "id" in repeated else {}
        given |= {} if index is None else {"index": index}
        yield piece(text, "w" if not place or "name" in repeated else None, **given)


def read(reader, events):
    for event in events:
        reader.event(event)
    calls = [part for part in reader.answer().parts if isinstance(part, ToolCall)]
    return [(call.id, call.problem or call.input) for call in calls]


def read_chat(deltas):
    return read(ChatReader("m"), [*({"choices": [{"delta": each}]} for each in deltas), DONE])


def test_every_cut_in_every_manner():
    text = '{"a":{"}":1}}'
    places = range(1, len(text))
    cuts = [
        each for size in (0, 1, 2, len(places)) for each in itertools.combinations(places, size)
    ]
    for at, manner, lead, repeated in itertools.product(cuts, MANNERS.values(), LEADS, REPEATED):
        pieces = lead + manner(cut(text, at))
        assert read_chat(deltas("c", 0, pieces, repeated)) == [("c", {"a": {"}": 1}})], pieces


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(sendings(), min_size=1, max_size=3),
    st.sampled_from(REPEATED),
    st.sampled_from(["own", "own, by turns", "all 0", "none"]),
)
def test_any_calls_on_chat(calls, repeated, indexes):
    each_call = [
        [*deltas(f"c{n}", {"all 0": 0, "none": None}.get(indexes, n), pieces, repeated)]
        for n, (_, pieces) in enumerate(calls)
    ]
    order = itertools.zip_longest(*each_call) if indexes == "own, by turns" else each_call
    sent = filter(None, itertools.chain(*order))
    assert read_chat(sent) == [(f"c{n}", value) for n, (value, _) in enumerate(calls)]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(sendings())
def test_any_call_on_messages_and_responses(sending):
    value, pieces = sending
    block = {"type": "tool_use", "id": "c", "name": "w", "input": {}}
    grown = [{"type": "input_json_delta", "partial_json": each} for each in pieces]
    events = [
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": each} for each in grown),
        {"type": "message_stop"},
    ]
    assert read(MessagesReader("m"), events) == [("c", value)]
    item = {"type": "function_call", "id": "fc", "call_id": "c", "name": "w", "arguments": ""}
    delta = {"type": "response.function_call_arguments.delta", "item_id": "fc"}
    last = {"type": "response.completed", "response": {"output": [item]}}
    events = [*(delta | {"delta": each} for each in pieces), last]
    assert read(ResponsesReader("m"), events) == [("c", value)]


def test_a_new_id_on_each_piece():
    pieces = [piece(text, "w", id=f"c{n}", index=0) for n, text in enumerate(["", '{"a":', "{}}"])]
    assert read_chat(pieces) == [("c0", {"a": {}})]


@pytest.mark.parametrize(
    ("pieces", "finish", "problem"),
    [
        (['{"a":', '{"a":1}'], "length", "cut off"),
        (["{}", '{"city":'], "stop", "not valid JSON"),
        (['{"city":"A"}', '{"city":"Ab"}'], "stop", "not valid JSON"),
        (["[" * 100_000], "stop", "not valid JSON"),
    ],
    ids=["cut off", "broken after a placeholder", "two that differ", "deep"],
)
async def test_what_is_in_doubt_is_never_run(open_lab, model, pieces, finish, problem):
    model.script(stream(*deltas("c", 0, pieces, ()), finish=finish))
    [call] = (await open_lab().ask(tools=WEATHER)).message.calls
    assert (call.input, problem in call.problem) == ({}, True)
