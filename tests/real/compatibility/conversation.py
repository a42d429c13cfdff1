"""A conversation with every kind of part, and the check that a model was given all of it."""

import base64
import io
import random

from PIL import Image

from tests.support.long_turns import CLERK, TOOLS, paid
from tests.support.models import Call, Calls

DRAW = '''

def draw() -> bytes:
    """Draw a chart."""
    import base64

    return base64.b64decode("{}")
'''


def picture(seed, side=8):
    """In base64. Noise does not compress, so its side decides its size."""
    noise = Image.frombytes("L", (side, side), random.Random(seed).randbytes(side**2))
    noise.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


EARLIER, ATTACHED, DRAWN = map(picture, range(3))
FILES = {"tools.py": TOOLS["tools.py"] + DRAW.format(DRAWN)}
AGENT = {**CLERK, "functions": [*CLERK["functions"], "tools.py:draw"]}
PAY = Call("pay", {"to": "Zoë", "amount": 5})
THOUGHT = "The ledger comes first."
HISTORY = [
    {"role": "user", "content": "Here is the bill.", "images": [{"data": EARLIER}]},
    {"role": "assistant", "content": "I have read it."},
]
QUESTION = {"message": "Settle it, 请.", "images": [{"data": ATTACHED}], "history": HISTORY}
RESEARCH = Calls(
    Call("look", {"what": "the ledger"}), Call("draw"), text="One moment.", thinking=THOUGHT
)
WORDS = [
    "Here is the bill.",
    "I have read it.",
    "Settle it, 请.",
    "One moment.",
    "found the ledger",
]
RECEIPT = "receipt for Zoë"


def assert_whole(request, *last_words, words=WORDS, images=(EARLIER, ATTACHED, DRAWN)):
    rest = request.text
    for each in (*words, *last_words):
        _, found, rest = rest.partition(each)
        assert found, f"{each!r} is missing or out of order in:\n{request.text}"
    assert request.images == list(images), "an image is missing, changed or out of order"


def payments(*bridges):
    """How often each has run the gated tool, which must have got its arguments."""
    ledgers = [paid(each.config.parent) for each in bridges]
    assert all(entry == ["Zoë", 5] for ledger in ledgers for entry in ledger), ledgers
    return [len(ledger) for ledger in ledgers]
