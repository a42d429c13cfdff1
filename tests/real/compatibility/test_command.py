"""The release's commands, flags and keys still exist, and its agents.yaml files still load."""

import asyncio
import json
import re
import shutil
import sys
import textwrap
from pathlib import Path

from tests.real.compatibility.facts import assert_kept, keys
from tests.real.programs import ROOT, run
from tests.real.release import release_python, release_source

TODAY = [sys.executable, "-P"]
YAML_BLOCK = re.compile(r"^( *)```ya?ml\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


async def outputs(python, commands, **variables):
    """What each command prints. All must succeed."""
    script = Path(__file__).with_name("commands.py")
    stdin = json.dumps(commands, default=str)
    variables |= {"PYTHONPATH": str(ROOT), "COLUMNS": "300"}
    outcomes = json.loads((await run(*python, script, stdin=stdin, **variables)).out)
    failed = [f"{c}: {o['err']}" for c, o in zip(commands, outcomes, strict=True) if o["status"]]
    assert not failed, "\n".join(failed)
    return [each["out"] for each in outcomes]


def rows(page, title):
    """Those of one of the help's panels."""
    panel = re.search(rf"─ {title} ─.*\n((?:│.*\n)*)", page)
    return [row.strip("│ *") for row in panel[1].splitlines()] if panel else []


def flags(command, page):
    for row in [*rows(page, "Commands"), *rows(page, "Arguments"), *rows(page, "Parameters")]:
        # The first column only, since a description may name a flag that is gone.
        names = row.partition("  ")[0]
        yield from (f"{command} {flag}" for flag in re.findall(r"(?<!\w)-[\w-]+", names))
        for choices in re.findall(r"\[choices: (.*?)\]", row):
            yield from (f"{command} {choice}" for choice in choices.split(", "))


async def test_commands_flags_and_keys():
    [overview] = await outputs(release_python(), [["--help"]])
    commands = [row.split()[0] for row in rows(overview, "Commands") if row[0].isalpha()]

    async def facts(python):
        asked = [["schema"], ["--help"], *([command, "--help"] for command in commands)]
        schema, *pages = await outputs(python, asked)
        found = set(keys(json.loads(schema), "agents.yaml"))
        for command, page in zip(["agent-bridge", *commands], pages, strict=True):
            found.update(flags(command, page))
        return found

    released, today = await asyncio.gather(facts(release_python()), facts(TODAY))
    samples = {"serve --stdio", "client-config cursor", "agents.yaml.agents.*.limits.timeout"}
    assert samples <= released, "the help or the schema was misread"
    assert_kept(released, today)


async def test_the_files_in_its_docs_and_examples_load(model, tmp_path):
    source = shutil.copytree(release_source(), tmp_path / "source")
    examples = list(source.rglob("agents.yaml"))
    blocks = []
    for page in source.rglob("*.md"):
        for number, (_, block) in enumerate(YAML_BLOCK.findall(page.read_text(encoding="utf-8"))):
            blocks.append(page.with_suffix(f".{number}.yaml"))
            blocks[-1].write_text(textwrap.dedent(block), encoding="utf-8")
    assert examples and blocks

    files = [*examples, *blocks]
    names = re.findall(r"\$\{(\w+)\}", "".join(each.read_text(encoding="utf-8") for each in files))
    variables = {name: f"the-value-of-{name}".ljust(32, "x") for name in names}
    for vendor in ("ANTHROPIC", "OPENAI"):
        variables |= {f"{vendor}_API_KEY": "a-key-of-no-use", f"{vendor}_BASE_URL": model.url}
    printed = await outputs(TODAY, [["check", "--config", each] for each in files], **variables)
    assert all("is valid" in each for each in printed)
