import pytest

from bridge.tools import skills
from tests.support.models import Call
from tests.support.tool_calls import use, use_all

SKILL = "---\nname: tea\ndescription: Brew tea.\nlicense: MIT\n---\n\nWarm the pot.\n\n---\nPour.\n"
FILES = {
    "skills/tea/SKILL.md": SKILL,
    "skills/tea/references/green.md": "80 °C",
    "skills/tea/.env": "hidden-word",
    "skills/README.md": "hidden-word",
    "secret.txt": "hidden-word",
}
CONFIG = {"agents": {"assistant": {"skills": ["skills"]}}}


async def test_a_skill_is_listed_and_read_on_demand(start, model):
    bridge = await start(CONFIG, files=FILES)
    told = await use(bridge, model, "read_skill", {"name": "tea"})
    assert "- tea: Brew tea." in model.requests[0].text and "Warm" not in model.requests[0].text
    assert told.text.startswith("Warm the pot.\n\n---\nPour.")
    assert told.text.endswith("`path`: references/green.md")
    for path in ("references/green.md", "./references\\green.md"):
        told = await use(bridge, model, "read_skill", {"name": "tea", "path": path})
        assert told == ("80 °C", False)
    assert (await bridge.tools())["assistant_send_message"]["annotations"]["readOnlyHint"]


async def test_nothing_outside_the_skill_can_be_read(start, model, tmp_path, monkeypatch):
    bridge = await start(CONFIG, files=FILES)
    (tmp_path / "skills/tea/link").symlink_to(tmp_path / "secret.txt")
    (tmp_path / "skills/tea/up").symlink_to(tmp_path)
    (tmp_path / "skills/tea/loop").symlink_to("loop")
    outside = ["../../secret.txt", "../README.md", str(tmp_path / "secret.txt"), ".env"]
    outside += ["link", "up/secret.txt", "..\\README.md"]
    unreadable = ["absent", "references", "a\0b", "loop", "x" * 5000]
    calls = [Call("read_skill", {"name": "tea", "path": path}) for path in outside + unreadable]
    told = await use_all(bridge, model, *calls, Call("read_skill", {"name": "../../.env"}))
    assert all(each.is_error and "hidden-word" not in each.text for each in told)
    assert all(each.text.startswith("Refused") for each in told[: len(outside)])
    assert str(tmp_path) not in "".join(each.text for each in told)

    monkeypatch.setattr(skills, "MAX_FILE_BYTES", 3)
    told = await use(bridge, model, "read_skill", {"name": "tea", "path": "references/green.md"})
    assert told.is_error and "larger than 3 bytes" in told.text


async def test_skills_as_people_write_them(start, model):
    files = {
        "skills/a/SKILL.md": "\ufeff---\r\nname: a\r\ndescription: Windows\r\n---\r\nBody",
        "skills/b/SKILL.md": "---\nname: b\ndescription: Use when: asked\n---\nBody",
        "skills/c/SKILL.md": "---\ndescription: >\n  Two\n  lines\nmetadata:\n  a: 1\n---",
        "skills/d/SKILL.md": "---\nname: 007\ndescription: yes\n---\nBody",
    }
    await (await start(CONFIG, files=files)).send()
    assert (
        "- a: Windows\n- b: Use when: asked\n- c: Two lines\n- 007: yes" in model.requests[0].text
    )


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"skills/notes.md": ""}, "holds no skill"),
        ({"skills/a/SKILL.md": "No front matter"}, "must start with `name:` and `description:`"),
        ({"skills/a/SKILL.md": "---\nname: 'a\n---\n"}, "could not read"),
        ({"skills/a/SKILL.md": SKILL, "skills/b/SKILL.md": SKILL}, "both named tea"),
    ],
)
def test_a_broken_skill_is_named(refusal, files, words):
    assert words in refusal(files, skills=["skills"])


def skill(name, more="", body="Body"):
    return f"---\nname: {name}\ndescription: About {name}.\n{more}---\n{body}"


async def test_long_nested_linked_and_withheld_skills(start, model, caplog):
    long = "step " * 20_000 + "end"
    files = {
        "skills/long/SKILL.md": skill("long", body=long),
        "skills/long/more.md": long,
        "skills/long/assets/SKILL.md": skill("asset"),
        "skills/office/deep/pdf/SKILL.md": skill("pdf"),
        "skills/office/deep/pdf/forms.md": "Fill it in.",
        "skills/office/template/SKILL.md": "To do",
        "skills/deploy/SKILL.md": skill("deploy", "disable-model-invocation: true\n", "Ship it."),
    }
    bridge = await start(CONFIG, files=files)
    paths = ["", "more.md", "../office/deep/pdf/forms.md", "../deploy/SKILL.md"]
    calls = [Call("read_skill", {"name": "long", "path": path}) for path in paths]
    calls.append(Call("read_skill", {"name": "deploy"}))
    body, more, sibling, *withheld = await use_all(bridge, model, *calls)
    assert body.text.startswith(long) and more.text == long and sibling.text == "Fill it in."
    assert all(each.is_error and "Ship it" not in each.text for each in withheld)
    assert "says.\n- long: About long.\n- pdf: About pdf.\nhello" in model.requests[0].text
    assert "template" in caplog.text
