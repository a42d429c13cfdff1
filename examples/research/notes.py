from pathlib import Path

NOTES = Path(__file__).with_name("notes")


def search_notes(words: str) -> str:
    """Give the lines of the notes that have any of these words, each after its file's name."""
    wanted = words.lower().split()
    found = [
        f"{path.name}: {line}"
        for path in sorted(NOTES.glob("*.md"))
        for line in path.read_text(encoding="utf-8").splitlines()
        if any(word in line.lower() for word in wanted)
    ]
    return "\n".join(found) or "Nothing matches. Try other words."


search_notes.read_only = True
