"""The manual's pages, and their examples outside the guide, whose own build on each other."""

import re
import textwrap

import pytest

from tests.support import guide
from tests.support.bridge import ROOT

PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])]
FENCE = re.compile(r"^( *)(```+)(\w*).*?\n(.*?)^\1\2$", re.DOTALL | re.MULTILINE)

# A command runs only if it begins in one of these ways, since the manual also installs services.
RUN = re.compile(
    r"(\.venv/bin/|git diff \| )?agent-bridge |scripts/ask |curl http://127|"
    r"export |cd examples/|\. \.venv/bin/activate|cp \.env\.example "
)
NOT_RUN = {
    r"pip install|python3 -m venv": "it installs packages, as tests/real/test_install.py does",
    r"scripts/(?!ask)|-m benchmarks": "these install, test or measure the whole project",
    r"agent-bridge serve": "it runs until it is stopped; the guide's tests start it",
    r"cd deploy|> \.env$|docker |^install |systemctl ": "it needs Docker, or root and systemd",
    r"^claude ": "it changes the user's own settings",
    r"issuer\.py|^\. \./\.env|\$ANN|\$GUS|traces/": "tests/users/test_example.py does the same",
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(*languages):
    for page in (each for each in PAGES if each not in guide.PAGES):
        content = page.read_text(encoding="utf-8")
        for found in FENCE.finditer(content):
            if found[3] in languages:
                line = content.count("\n", 0, found.start()) + 1
                yield pytest.param(textwrap.dedent(found[4]), id=f"{name_of(page)}:{line}")


def commands_to_run(block):
    lines = [line for line in block.splitlines() if not re.search("|".join(NOT_RUN), line)]
    unknown = [line for line in lines if line and not RUN.match(line)]
    assert not unknown, f"add these to RUN, or with a reason to NOT_RUN: {unknown}"
    return lines
