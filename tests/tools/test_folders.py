"""Each folder's files import their own neighbours, and otherwise behave as Python's modules do."""

import pytest

from tests.support.models import Call
from tests.support.reloads import result_of
from tests.support.tool_calls import use_all

FORMS = {
    "early": "import util\ndef look(): return util.WORD",
    "late": "def look():\n from util import WORD\n return WORD",
    "package": "import kit.inner\ndef look(): return kit.inner.WORD",
    "late_package": "def look():\n from kit import inner\n return inner.WORD",
    "no_init": "def look():\n import plain.deep as deep\n return deep.WORD",
    "star": "from kit import *\ndef look(): return inner.WORD",
}


def folder(colour, code):
    files = {
        "tools.py": code,
        "util.py": f"WORD = {colour!r}",
        "kit/__init__.py": "__all__ = ['inner']",
        "kit/inner.py": "from . import other\nfrom .other import WORD",
        "kit/other.py": "from . import inner\nfrom util import WORD",
        "plain/deep.py": "from util import WORD",
    }
    return {f"{colour}/{name}": text for name, text in files.items()}


def agents(*colours):
    return {"agents": {each: {"functions": [f"{each}/tools.py:look"]} for each in colours}}


@pytest.mark.parametrize("form", FORMS)
async def test_each_folder_gets_its_own(start, model, form):
    files = folder("red", FORMS[form]) | folder("blue", FORMS[form])
    bridge = await start(agents("red", "blue"), files=files)
    for colour in ("blue", "red", "blue"):
        assert await result_of(bridge, model, "look", agent=colour) == colour


async def test_two_bridges_in_one_process_each_get_their_own(start, model):
    red = await start(agents("red"), files=folder("red", FORMS["late"]))
    blue = await start(agents("blue"), files=folder("blue", FORMS["late"]))
    assert await result_of(red, model, "look", agent="red") == "red"
    assert await result_of(blue, model, "look", agent="blue") == "blue"


PICKLES = """
from __future__ import annotations
import dataclasses, pickle
@dataclasses.dataclass
class Place:
    city: str
def look(place: Place | None = None):
    return pickle.loads(pickle.dumps(Place("Oslo"))) == Place("Oslo")
"""


async def test_classes_are_found_by_their_modules_name(start, model):
    files = folder("red", PICKLES) | folder("blue", PICKLES)
    bridge = await start(agents("red", "blue"), files=files)
    for colour in ("red", "blue"):
        assert await result_of(bridge, model, "look", agent=colour) == "true"


ORDINARY = """
import concurrent.futures, importlib, multiprocessing
def name(): return __name__
def by_name():
    first = importlib.import_module("util")
    import util
    return first is util
def elsewhere():
    import only_red
    return only_red.WORD
def in_child():
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(name).result()
"""


async def test_what_python_offers_a_module_still_works(spawn, model):
    names = ("name", "by_name", "elsewhere", "in_child")
    functions = [*(f"tools.py:{name}" for name in names), "red/tools.py:look"]
    files = {"tools.py": ORDINARY, "util.py": "", "red/only_red.py": "WORD = 'shared'"}
    config = {"agents": {"assistant": {"functions": functions}}}
    bridge = await spawn(config, files=files | folder("red", FORMS["late"]))
    told = [await result_of(bridge, model, name) for name in (*names, "look")]
    assert told == ["tools", "true", "shared", "tools", "red"]


async def test_threads_that_import_at_once_get_whole_modules(start, model):
    files = {
        "tools.py": "def one():\n import a\n return a.WORD\ndef two():\n import b\n return b.WORD",
        "a.py": "import time\ntime.sleep(0.1)\nimport b\nWORD = 'a'",
        "b.py": "import time\ntime.sleep(0.1)\nimport a\nWORD = 'b'",
    }
    config = {"agents": {"assistant": {"functions": ["tools.py:one", "tools.py:two"]}}}
    bridge = await start(config, files=files)
    told = await use_all(bridge, model, *map(Call, ["one", "two"] * 2))
    assert [each.text for each in told] == ["a", "b"] * 2
