"""Skills in the open SKILL.md format: listed in the prompt, and read when the model asks."""

import asyncio
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from bridge.config import ConfigError, Settings, StandardSettings
from bridge.core.messages import ToolCall
from bridge.core.run import Run
from bridge.core.text import clip, to_text
from bridge.core.tool import Tool, ToolOutput
from bridge.tools.loading import Offer, Unusable, load_each
from bridge.tools.results import from_bytes
from bridge.tools.schemas import Checker

MAX_FILE_BYTES = 5_000_000
MAX_FILES_LISTED = 100
MAX_DESCRIPTION_CHARS = 1024

INTRODUCTION = (
    "You have these skills. When a task fits one, call read_skill with its name before you start, "
    "and follow what it says."
)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_PLAIN_VALUE = re.compile(r"^([\w-]+): +([^\s'\"|>].*)$", re.MULTILINE)


class Skill(NamedTuple):
    name: str
    description: str
    body: str
    folder: Path


def load_skills(name: str, agent: StandardSettings, settings: Settings) -> Offer:
    skills = Skills(name, agent, settings)
    return Offer(skills.tools(), skills.listing())


class Skills:
    """One agent's skills. Raises `ConfigError`."""

    def __init__(self, name: str, agent: StandardSettings, settings: Settings) -> None:
        key = ("agents", name, "skills")
        self._by_name: dict[str, Skill] = {}
        for skill in itertools.chain(*load_each(agent.skills, key, settings, _scan)):
            first = self._by_name.setdefault(skill.name, skill)
            if first.folder != skill.folder:
                clash = f"{first.folder} and {skill.folder} are both named {skill.name}. Rename one"
                raise ConfigError([settings.problem(key, clash)])

    def listing(self) -> str:
        lines = [f"- {skill.name}: {skill.description}" for skill in self._by_name.values()]
        return "\n".join([INTRODUCTION, *lines]) if lines else ""

    def tools(self) -> list[Tool]:
        if not self._by_name:
            return []
        path = "A file in the skill's folder. Leave it out for the skill's instructions."
        schema = {
            "type": "object",
            "properties": {
                "name": {"type": "string", "enum": list(self._by_name)},
                "path": {"type": "string", "description": path},
            },
            "required": ["name"],
        }
        name, description = "read_skill", "Read a skill's instructions, or one of its files."
        check = Checker(name, schema).problems
        tool = Tool(name, name, description, schema, self._read, check)
        return [replace(tool, read_only=True, destructive=False)]

    async def _read(self, call: ToolCall, run: Run) -> ToolOutput:
        skill, path = self._by_name[call.input["name"]], call.input.get("path", "")
        if path in ("", ".", "SKILL.md"):
            return ToolOutput(skill.body + await asyncio.to_thread(_contents, skill))
        try:
            return await from_bytes(await asyncio.to_thread(_read_inside, skill, path))
        except Unusable as error:
            return ToolOutput(str(error), is_error=True)


def _scan(folder: Path) -> list[Skill]:
    own = folder / "SKILL.md"
    files = [own] if own.is_file() else sorted(folder.glob("[!.]*/SKILL.md"))
    if not files:
        raise Unusable(f"{folder} holds no skill. Give each a folder there, with a SKILL.md in it")
    return [_parse(file) for file in files]


def _parse(file: Path) -> Skill:
    try:
        text = to_text(_read_file(file)).replace("\r\n", "\n")
        found = _FRONT_MATTER.match(text)
        fields = _fields(found[1]) if found else None
    except (OSError, UnicodeDecodeError, yaml.YAMLError) as error:
        raise Unusable(f"could not read {file}: {' '.join(str(error).split())}") from None
    if not found or not isinstance(fields, dict) or not fields.get("description"):
        raise Unusable(f"{file} must start with `name:` and `description:` between lines of ---")
    return Skill(
        name=" ".join(str(fields.get("name") or file.parent.name).split()),
        description=clip(" ".join(str(fields["description"]).split()), MAX_DESCRIPTION_CHARS),
        body=text[found.end() :].strip(),
        folder=file.parent.resolve(),
    )


def _fields(front_matter: str) -> Any:
    try:
        return yaml.load(front_matter, yaml.BaseLoader)
    except yaml.YAMLError:
        # Other clients let `description: Use when: asked` pass, so published skills have it.
        return yaml.load(_PLAIN_VALUE.sub(r"\1: >-\n \2", front_matter), yaml.BaseLoader)


def _read_file(file: Path) -> bytes:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise Unusable(f"{file.name} is larger than {MAX_FILE_BYTES:,} bytes, the limit for skills")
    return file.read_bytes()


def _read_inside(skill: Skill, path: str) -> bytes:
    asked = Path(path.replace("\\", "/"))
    refusal = f"Refused: only the files of the skill {skill.name} can be read."
    # Judged before the disk is touched: on Windows, even resolving //host/share contacts the host.
    if asked.anchor or any(part.startswith(".") for part in asked.parts):
        raise Unusable(refusal + _contents(skill))
    try:
        file = (skill.folder / asked).resolve()
        if not file.is_relative_to(skill.folder):
            raise Unusable(refusal + _contents(skill))
        if file.is_file():
            return _read_file(file)
    except (OSError, ValueError, RuntimeError):
        pass
    raise Unusable(f"The skill has no readable file {clip(path, 200)!r}.{_contents(skill)}")


def _contents(skill: Skill) -> str:
    files = list(itertools.islice(_files(skill.folder), MAX_FILES_LISTED + 1))
    if len(files) > MAX_FILES_LISTED:
        files[-1] = "and more"
    return f"\n\nFiles that read_skill gives by `path`: {', '.join(files)}" if files else ""


def _files(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and name != "SKILL.md":
                yield Path(parent, name).relative_to(folder).as_posix()
