"""A tool with a side effect, which shows how often it ran for each turn."""

from collections import Counter

from tests.support.models import Call, Calls

FILES = {
    "tools.py": """
async def record(number: int) -> str:
    "Has a side effect."
    with open("ran.log", "a") as log:
        print(number, file=log)
    return "recorded"
"""
}
RECORDS = {"functions": "tools.py:record"}
ASKS_FIRST = {**RECORDS, "approve": ["record"]}


def record(number):
    return Calls(Call("record", {"number": number}, id=f"call_{number}"))


def has_recorded(seen):
    return "recorded" in seen.text


def ran_once(folder):
    """The turns whose tool ran, in any process under `folder`. Fails if one ran twice."""
    ran = Counter(int(line) for log in folder.rglob("ran.log") for line in log.read_text().split())
    twice = [number for number, times in ran.items() if times > 1]
    print(f"{ran.total()} tool calls ran, {len(twice)} of them twice")
    assert not twice, twice
    return set(ran)
