import asyncio
import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator, Draft202012Validator

from bridge import schema as module
from bridge.core.errors import BridgeError
from bridge.schema import Schema
from bridge.schema.rules import TYPES, read_rules
from bridge.schema.validation import problems

SLOW_PATTERN, SLOW_TEXT = r"^(a|a)+$", "a" * 60 + "!"
TREE = {"allOf": [{"$id": "tree", "$recursiveAnchor": True, "items": {"$recursiveRef": "#"}}]}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def nested(depth, key="items"):
    node = {}
    for _ in range(depth):
        node = {key: node}
    return node


def doubling(keyword, levels=40):
    definitions = {f"d{n}": {keyword: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": {**definitions, f"d{levels}": {"type": "string"}}}


@pytest.mark.parametrize(
    ("document", "good", "bad"),
    [
        ({"pattern": r"^(?=.*\d)(?!.*\s).{8,}$"}, "passw0rds", "passwords"),
        ({"pattern": r"(?<!x)(?<year>\d{4})"}, "in 2026", "x2026"),
        ({"pattern": r"^\p{L}+$"}, "Åse", "A1"),
        ({"pattern": r"^[a-z]+$"}, "abc", "abc\n"),
        ({"pattern": r"^[$[\]]{2}\${x}$"}, "[$${x}", "ab${x}"),
        ({"pattern": r"(?i)^([0-9a-f]{2}[:-]){5}[0-9a-f]{2}$"}, "AA:bb:00:11:22:33", "AA"),
        ({"pattern": "^" + r"\x41\u00e9b{2}?" * 40 + "$"}, "Aébb" * 40, "Aébb" * 39),
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"uniqueItems": True}, [1, True, [0], [False]], [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]),
        ({"maximum": 10**30}, 5, 1e31),
        ({"type": "string", "nullable": True}, None, 1),
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"dependencies": {"a": ["b"], "c": {"required": ["d"]}}}, {"a": 1, "b": 1}, {"c": 1}),
        ({"$ref": "#/definitions/a~1b%20c", "definitions": {"a/b c": {"const": 1}}}, 1, 2),
        ({"$ref": "#/components/schemas/A", "components": {"schemas": {"A": {"const": 1}}}}, 1, 2),
        ({"$ref": "#one", "$defs": {"a": {"$anchor": "one", "const": 1}}}, 1, 2),
        ({"$ref": "one.json", "$defs": {"a": {"$id": "one.json", "const": 1}}}, 1, 2),
        (
            {"items": {"$id": "a", "type": "object", "properties": {"a": {"$ref": "#"}}}},
            [{"a": {}}],
            [{"a": []}],
        ),
        ({"items": [{"type": "string"}], "unevaluatedItems": False}, ["a"], ["a", "b"]),
        ({"$ref": "#/$defs/a", "maxItems": 0, "$defs": {"a": {}}}, [], [1]),
        (
            {"$schema": DRAFT_7, "$ref": "#/$defs/a", "maximum": 0, "$defs": {"a": {"const": 1}}},
            1,
            0,
        ),
        ({"$recursiveAnchor": True, "maxItems": 1, **TREE}, [[1]], [[1, 2]]),
        ({"type": "array", "items": {"$ref": "#"}}, [[], [[]]], [[1]]),
        ({"properties": {"$ref": {"const": {"$ref": "x"}}}}, {"$ref": {"$ref": "x"}}, {"$ref": 1}),
        ({"format": "email", "x-note": {"pattern": "("}, "type": "string"}, "anything", 1),
    ],
)
async def test_schemas_as_people_write_them(document, good, bad):
    schema = Schema(document)
    assert await schema.problems(good) == []
    assert await schema.problems(bad) != []


@pytest.mark.parametrize(
    ("document", "code", "says"),
    [
        ([], "invalid_request", "must be a JSON object"),
        ({"properties": {"a": {"type": "str"}}}, "invalid_request", "#/properties/a/type must be"),
        ({"properties": {"a": "string"}}, "invalid_request", "#/properties/a must be a schema"),
        ({"required": True}, "invalid_request", "a list of property names"),
        ({"multipleOf": 0}, "invalid_request", "above 0"),
        ({"const": float("nan")}, "invalid_request", "not JSON"),
        ({"const": "\ud800"}, "invalid_request", "not JSON"),
        ({"const": datetime.date(2026, 1, 1)}, "invalid_request", "quote it"),
        ({"$ref": "http://127.0.0.1:9/schema.json"}, "invalid_request", "never fetched"),
        ({"$ref": "file:///schema.json"}, "invalid_request", "never fetched"),
        ({"$dynamicRef": "other.json#a"}, "invalid_request", "never fetched"),
        ({"$schema": "http://127.0.0.1:9/dialect"}, "invalid_request", "names a dialect"),
        ({"$ref": "#/$defs/gone"}, "invalid_request", "define it"),
        ({"$ref": "#/title", "title": "A"}, "invalid_request", "must be a schema"),
        ({"$ref": "#"}, "invalid_request", "circle"),
        ({"anyOf": [{"not": {"$ref": "#/anyOf/0"}}]}, "invalid_request", "circle"),
        (doubling("allOf", 20), "too_large", "subschemas for one value"),
        (doubling("anyOf", 20), "too_large", "subschemas for one value"),
        ({"pattern": "(a"}, "invalid_request", "regular expression"),
        ({"pattern": "[a"}, "invalid_request", "regular expression"),
        ({"pattern": "(" * 1000 + ")" * 1000}, "invalid_request", "nested too deeply"),
        ({"pattern": "(?x)(a{999}) {999}"}, "invalid_request", "unsupported"),
        ({"pattern": "((a{999}){999}){999}"}, "too_large", "repeats too much"),
        ({"pattern": "(" * 40 + "a" + ")+" * 40}, "too_large", "repeats too much"),
        ({"patternProperties": {"a{99999999}": {}}}, "too_large", "repeats too much"),
        ({"pattern": "a" * 5000}, "too_large", "2048 characters"),
        ({"anyOf": [{"pattern": str(n)} for n in range(101)]}, "too_large", "100 patterns"),
        ({"anyOf": [{}] * 2000}, "too_large", "2000 subschemas"),
        (
            {"$dynamicRef": "#a", "anyOf": [{"$dynamicAnchor": "a", "const": n} for n in (1, 2)]},
            "invalid_request",
            "more than one",
        ),
        ({"description": "a" * 70_000}, "too_large", "65,536"),
        (nested(64), "too_large", "64 levels"),
        (nested(5000), "too_large", "64 levels"),
    ],
)
def test_a_bad_schema_is_refused_with_its_cause(document, code, says):
    with pytest.raises(BridgeError) as caught:
        Schema(document)
    assert caught.value.code == code
    assert says in caught.value.message


async def test_the_deepest_schema_checks_the_deepest_value():
    assert await Schema({"additionalProperties": {"$ref": "#"}}).problems(nested(63)) == []
    assert await Schema(nested(63)).problems([]) == []


def test_a_trusted_schema_may_be_larger():
    assert (
        len(Schema({"description": "a" * 70_000}, trusted=True).document["description"]) == 70_000
    )


def test_a_repeated_schema_is_read_once_and_the_cache_is_bounded():
    first = Schema({"const": "first"}).document
    assert Schema({"const": "first"}).document is first
    for number in range(module.CACHED_SCHEMAS):
        Schema({"const": number})
    assert Schema({"const": "first"}).document is not first


@pytest.mark.parametrize(
    ("document", "value"),
    [
        ({"pattern": SLOW_PATTERN}, SLOW_TEXT),
        ({"propertyNames": {"pattern": SLOW_PATTERN}}, {SLOW_TEXT: 1}),
        ({"patternProperties": {SLOW_PATTERN: {}}}, {SLOW_TEXT: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW_PATTERN: {}}}, {SLOW_TEXT: 1}),
        ({"unevaluatedProperties": False, "patternProperties": {SLOW_PATTERN: {}}}, {SLOW_TEXT: 1}),
        ({"items": {"$schema": DRAFT_7, "pattern": SLOW_PATTERN}}, [SLOW_TEXT]),
        ({"allOf": [{"properties": {"items": {"$ref": "#"}}}] * 2}, nested(40)),
    ],
)
async def test_a_check_that_would_never_end_is_stopped_off_the_loop(document, value, monkeypatch):
    monkeypatch.setattr(module, "MAX_SECONDS", 0.01)
    check = asyncio.create_task(Schema(document).problems(value))
    await asyncio.sleep(0)
    assert not check.done()
    with pytest.raises(BridgeError, match=r"invalid_request.*simplify the schema"):
        await check
    assert "send something shorter" in (await Schema(document, trusted=True).problems(value))[0]


async def test_a_long_literal_does_not_stall_its_first_search():
    # In one run, the engine would spend far longer than a test may take.
    schema = Schema({"pattern": "a" * 10_000}, trusted=True)
    assert await schema.problems("a" * 10_000) == []


async def test_long_lists_are_not_compared_pair_by_pair():
    schema = Schema({"uniqueItems": True, "contains": {}, "unevaluatedItems": False})
    items = [{"n": number} for number in range(5000)]
    assert await schema.problems([*items, {"n": 7}]) == [
        "$[5000]: repeats item 7; items must differ"
    ]


async def test_problems_are_few_and_short_and_name_the_path():
    schema = Schema({"properties": {"rows": {"items": {"properties": {"n": {"type": "integer"}}}}}})
    found = await schema.problems({"rows": [{"n": "x" * 10_000}] * 100})
    assert len(found) == 5
    assert found[1] == f"$.rows[1].n: '{'x' * 58}… is not of type 'integer'"


async def test_an_optional_object_reports_the_fault_inside_it():
    schema = Schema({"anyOf": [{"properties": {"n": {"minimum": 1}}}, {"type": "null"}]})
    assert await schema.problems({"n": 0}) == ["$.n: 0 is less than the minimum of 1"]


NAMES = st.sampled_from(["a", "b", "ab"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 2.5, "a", "ab"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner),
    max_leaves=5,
)
LEAVES = st.sampled_from(
    [True, False, {"pattern": "b"}, {"uniqueItems": True}, {"required": ["a"]}, {"multipleOf": 2}]
    + [{"type": name} for name in TYPES]
)


def schemas(single, lists, maps):
    def branch(inner):
        keyword = st.one_of(
            st.tuples(st.sampled_from(single.split()), inner),
            st.tuples(st.sampled_from(lists.split()), st.lists(inner, min_size=1, max_size=2)),
            st.tuples(st.sampled_from(maps.split()), st.dictionaries(NAMES, inner, max_size=2)),
        )
        return st.lists(keyword, min_size=1, max_size=3).map(dict)

    return branch(LEAVES | branch(LEAVES))


COMMON = "contains additionalProperties propertyNames not if then else"
MODERN = schemas(
    f"{COMMON} items unevaluatedItems unevaluatedProperties",
    "allOf anyOf oneOf prefixItems",
    "properties patternProperties dependentSchemas",
)
OLD = schemas(
    f"{COMMON} additionalItems",
    "allOf anyOf oneOf items",
    "properties patternProperties dependencies",
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.tuples(st.just(Draft202012Validator), MODERN) | st.tuples(st.just(Draft7Validator), OLD),
    st.lists(VALUES, min_size=3, max_size=3),
)
def test_verdicts_agree_with_the_unmodified_library(case, values):
    reference, document = case
    rule = read_rules(document, 1)
    for value in values:
        assert (not problems(rule, value, 10)) == reference(document).is_valid(value)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.dictionaries(
        st.sampled_from([*Draft202012Validator.VALIDATORS, "dependencies", "nullable", "$id"]),
        VALUES | LEAVES,
        max_size=2,
    ),
    VALUES,
)
def test_any_document_is_refused_or_usable(document, value):
    try:
        rule = read_rules(document, 1)
    except BridgeError as error:
        assert error.code == "invalid_request"
    else:
        assert all(problem.startswith("$") for problem in problems(rule, value, 10))
