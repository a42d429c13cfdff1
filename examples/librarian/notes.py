import os
from pathlib import Path

NOTES = Path(os.environ.get("NOTES_FOLDER") or Path(__file__).with_name("notes")).expanduser()


def search_notes(words: str) -> str:
    """Search the user's notes, and give the 20 lines that match best.

    Args:
        words: A few keywords, such as "car insurance".
    """
    found = []
    for path in sorted(NOTES.rglob("*.md")):
        for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
            if hits := sum(word in line.lower() for word in words.lower().split()):
                found.append((-hits, f"{path.relative_to(NOTES)}: {line}"))
    return "\n".join(line for _, line in sorted(found)[:20]) or "Nothing matches. Try other words."


search_notes.read_only = True


def add_note(text: str) -> str:
    """Add a line to the user's notes."""
    with (NOTES / "inbox.md").open("a", encoding="utf-8") as file:
        print(text, file=file)
    return "Added to inbox.md."
