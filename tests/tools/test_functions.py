import json
import os
import re

import pytest

from tests.support.models import Call
from tests.support.tool_calls import use, use_all


@pytest.fixture
def offer(start):
    """Start a bridge with each public function of `code`, which becomes tools.py."""

    async def offer(code, files=None, **agent):
        names = re.findall(r"^(?:async )?def ([a-z]\w*)", code, re.MULTILINE)
        agent = {"functions": [f"tools.py:{name}" for name in names], **agent}
        return await start(
            {"agents": {"assistant": agent}}, files={"tools.py": code, **(files or {})}
        )

    return offer


TYPED = '''
from __future__ import annotations
import dataclasses, datetime
from typing import Annotated, Literal
from pydantic import Field

@dataclasses.dataclass
class Place:
    city: str

def book(place: Place, /, day: datetime.date, json: Literal["a", "b"] = "a",
         *, seats: Annotated[int, Field(ge=1)] = 1, note: str = None, size: int = Field(3, le=5)):
    """Book a table.

    Args:
        day: When to come.
    """
    return f"{place.city} {day.year} {json} {seats} {note} {size}"
'''


async def test_the_schema_comes_from_the_signature_and_the_docstring(offer, model):
    bridge = await offer(TYPED)
    good = {"place": {"city": "Oslo"}, "day": "2030-01-02"}
    faults = [{"seats": 0}, {"day": "soon"}, {"typo": 1}, {"size": 6}]
    calls = [Call("book", good | change) for change in ({"note": None}, *faults)]
    told, *refused = await use_all(bridge, model, *calls)
    assert told == ("Oslo 2030 a 1 None 3", False)
    for result, [name] in zip(refused, faults, strict=True):
        assert result.is_error and name in result.text
    shown = model.requests[0].body["tools"][0]["function"]
    assert shown["description"] == "Book a table."
    assert shown["parameters"]["required"] == ["place", "day"]
    assert shown["parameters"]["properties"]["day"] == {
        "type": "string",
        "format": "date",
        "description": "When to come.",
    }


VALUES = {
    "None": "(The tool returned nothing.)",
    "0": "0",
    "{'é': [1, True], 2: {3}}": '{"é":[1,true],"2":[3]}',
    "[datetime.date(2030, 1, 2), decimal.Decimal('1.50')]": '["2030-01-02","1.50"]',
    "(n for n in range(3))": "[0,1,2]",
    "b'text'": "text",
    "b'\\xff\\x00'": "[2 bytes that are neither UTF-8 text nor a usable image.]",
    "{'raw': b'\\xff'}": "{'raw': b'\\xff'}",
    "Thing()": '{"size":1}',
    "collections.namedtuple('P', 'x y')(1, 2)": '{"x":1,"y":2}',
    "(a := [], a.append(a))[0]": "[[...]]",
    "2 ** 70": str(2**70),
    "print('noise') or 'quiet'": "quiet",
}


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_any_value_is_rendered(offer, model, kind):
    code = "import collections, datetime, decimal\n"
    code += "class Thing:\n def __init__(self): self.size, self._hidden = 1, 2\n"
    code += "".join(f"{kind} f{n}(): return {value}\n" for n, value in enumerate(VALUES))
    code += f"{kind} endless():\n while True: yield 1\n"
    calls = [Call(f"f{n}") for n in range(len(VALUES))]
    *told, endless = await use_all(await offer(code), model, *calls, Call("endless"))
    assert told == [(text, False) for text in VALUES.values()]
    assert json.loads(endless.text)[-2:] == [1, "[Stopped after 10,000 items.]"]


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_whatever_is_raised_becomes_an_error_result(offer, model, kind):
    errors = ["ValueError", "SystemExit", "KeyboardInterrupt", "StopIteration", "CancelledError"]
    code = "from asyncio import CancelledError\n"
    code += "".join(f"{kind} f{error}(): raise {error}('why')\n" for error in errors)
    told = await use_all(await offer(code), model, *(Call(f"f{error}") for error in errors))
    for result, error in zip(told, errors, strict=True):
        assert result.is_error and error in result.text


async def test_a_key_that_only_a_function_reads_stays_out_of_its_errors(offer, model):
    os.environ["FILM_TOKEN"] = "from-the-shell"
    code = (
        "from os import environ as e\ndef look(): raise OSError(e['TV_API_KEY'], e['FILM_TOKEN'])"
    )
    bridge = await offer(code, {".env": "TV_API_KEY=from-the-file"})
    assert await use(bridge, model, "look") == ("OSError: [Errno [secret]] [secret]", True)


async def test_files_load_once_for_a_catalog_and_anew_for_the_next(offer, model, tmp_path):
    code = "seen = []\ndef add(): import helper; seen.append(helper.WORD)\ndef show(): return seen"
    for word in ("one", "another"):
        bridge = await offer(code, {"helper.py": f"WORD = {word!r}"})
        await use(bridge, model, "add")
        assert await use(bridge, model, "show") == (f'["{word}"]', False)
    watched = bridge.service.catalog.code.sources()
    assert watched == [tmp_path / "helper.py", tmp_path / "tools.py"]


async def test_modules_and_files_of_any_name_work(start, model):
    files = {
        "email.py": "import email.utils\ndef send(): return email.utils.quote('a')",
        "my tools/odd-name.py": "def send(): return 'b'",
        "kit/__init__.py": "",
        "kit/inner.py": "def deep(): return 'c'",
    }
    functions = ["email.py:send", "my tools/odd-name.py:send", "kit.inner:deep", "os:getpid"]
    bridge = await start({"agents": {"assistant": {"functions": functions}}}, files=files)
    await bridge.send()
    told = await use_all(bridge, model, *map(Call, model.requests[-1].tools))
    assert [each.text for each in told[:3]] == ["a", "b", "c"] and told[3].text.isdigit()


async def test_a_function_can_say_that_it_only_reads(offer):
    for mark, hints in [("", (False, True)), ("look.read_only = True", (True, False))]:
        bridge = await offer(f"def look(): ...\n{mark}")
        shown = (await bridge.tools())["assistant_send_message"]["annotations"]
        assert (shown["readOnlyHint"], shown["destructiveHint"]) == hints


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("\ndef look(:", "tools.py, line 2: SyntaxError"),
        (
            "\n\nimport absent_library",
            "line 3: ModuleNotFoundError: No module named 'absent_library'",
        ),
        ("raise SystemExit(1)", "line 1: SystemExit"),
        ("def looks(): ...", "has no look. Did you mean looks?"),
        ("look = 1", "Name a plain function"),
        ("import socket\ndef look(at: socket.socket): ...", "have no JSON Schema"),
        ("def look(at: 'Absent'): ...", "'Absent' is not defined"),
    ],
)
def test_a_function_that_cannot_be_loaded_is_named_with_its_line(refusal, code, words):
    problem = refusal({"tools.py": code}, functions=["tools.py:look"])
    assert re.search(r"agents.yaml:\d+: agents.assistant.functions\[0\]", problem)
    assert words in problem
