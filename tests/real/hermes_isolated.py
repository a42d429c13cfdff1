"""The bridge before the real Hermes. `test_hermes.py` runs these inside a network namespace."""

import asyncio
import base64
import fcntl
import io
import os
import re
import socket
import sqlite3
import struct
from contextlib import asynccontextmanager, closing, suppress

import aiohttp
import pytest
import yaml
from PIL import Image

from tests.real.programs import installed
from tests.support.models import KEY, Call, Calls, Fail, Say
from tests.support.waiting import until

PORT = 9119  # the namespace is new, so every port is free
LOGIN = {"username": "ada", "password": "correct horse battery"}
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@pytest.fixture(autouse=True)
def only_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run test_hermes.py instead"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


@asynccontextmanager
async def dashboard(home, model, host, **environment):
    config = {
        "model": {
            "provider": "custom",
            "default": "m",
            "base_url": f"{model.url}/v1",
            "api_key": KEY,
            "context_length": 128000,
            "supports_vision": True,
        },
        "agent": {"image_input_mode": "native", "environment_probe": False, "api_max_retries": 1},
        "approvals": {"mode": "manual"},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "model_catalog": {"enabled": False},
        "curator": {"enabled": False},
        "memory": {"memory_enabled": False, "user_profile_enabled": False},
        "auxiliary": {"title_generation": {"enabled": False}},
    }
    home.mkdir()
    (home / "config.yaml").write_text(yaml.safe_dump(config))
    environment |= {"PATH": os.defpath, "HOME": str(home), "HERMES_HOME": str(home)}
    with (home / "output.log").open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            installed("hermes/bin/hermes"),
            *("dashboard", "--host", host, "--port", str(PORT), "--no-open", "--skip-build"),
            cwd=home,
            env=environment | {"HERMES_DISABLE_LAZY_INSTALLS": "1"},
            stdout=output,
            stderr=output,
        )
    url = f"http://{host}:{PORT}"

    async def answers():
        assert process.returncode is None, (home / "output.log").read_text()
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"{url}/api/status") as response:
                return response.ok

    try:
        await until(answers, 180)
        yield url
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def stored_sessions(home):
    with closing(sqlite3.connect(home / "state.db")) as database:
        return database.execute("select count(*) from sessions").fetchone()[0]


def picture(shade):
    file = io.BytesIO()
    Image.new("RGB", (32, 32), (shade, 0, 0)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


async def answers_with_history_and_an_image(bridge, model, home):
    def reply(request):
        assert stored_sessions(home) == 1  # so the count below can fail
        return Say("A red square, Ada.")

    model.script(reply)
    history = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hello."}]
    answer = await bridge.send(
        "What is this?", agent="hermes", history=history, images=[{"data": picture(255)}]
    )
    assert answer.text == "A red square, Ada."
    assert answer.turn["usage"]["input_tokens"] == 11
    seen = model.requests[-1]
    assert re.search(r"I am Ada\.\nHello\.\n.*What is this\?", seen.text, re.S)
    assert seen.images == [picture(255)]
    assert stored_sessions(home) == 0


async def keeps_twenty_callers_apart(bridge, model, home):
    shades = {picture(number): number for number in range(20)}

    def reply(request):
        callers = re.findall(r"I am caller (\d+)", request.text)
        return Say(f"caller {callers}, image {[shades[data] for data in request.images]}")

    model.respond = reply
    answers = await asyncio.gather(
        *(
            bridge.send(f"I am caller {number}.", agent="hermes", images=[{"data": data}])
            for data, number in shades.items()
        )
    )
    assert [each.text for each in answers] == [f"caller ['{n}'], image [{n}]" for n in range(20)]
    await until(lambda: stored_sessions(home) == 0)


async def declines_questions_and_approvals(bridge, model, home):
    (precious := home / "precious").mkdir()
    model.script(
        Calls(Call("clarify", {"question": "Which one?"}), text="Let me ask."),
        Call("terminal", {"command": f"rm -rf {precious}"}),
        Say("I left it alone."),
    )
    answer = await bridge.send("Tidy up.", agent="hermes")
    assert answer.text == "I left it alone."
    assert [each.split()[1] for each in answer.turn["warnings"]] == ["clarify", "approval"]
    assert precious.exists()
    assert await bridge.metric("bridge_tool_calls_total", tool="hermes/tool") == 2


async def leaves_references_as_text(bridge, model, home):
    (home / "notes.txt").write_text("the safe opens with 4711")
    model.script("I see a name.")
    await bridge.send("Read @file:notes.txt and @file01~:notes.txt", agent="hermes")
    assert "file:notes.txt" in model.requests[-1].text
    assert "opens with 4711" not in model.requests[-1].text


async def reports_a_failure(bridge, model, home):
    model.respond = lambda request: Fail(400, "the model is unwell")
    answer = await bridge.send(agent="hermes")
    assert answer.error["code"] == "upstream_error"
    assert "the model is unwell" in answer.text
    assert stored_sessions(home) == 0


async def interrupts_when_the_caller_leaves(bridge, model, home):
    model.script(Say("thinking " * 3000, pace=0.1))
    call = asyncio.create_task(bridge.send(agent="hermes"))
    await until(lambda: model.active, 60)
    call.cancel()
    # Not `left`: Hermes sometimes goes on reading its model's stream, and discards it.
    log = home / "logs" / "agent.log"
    await until(lambda: "Turn ended: reason=interrupted" in log.read_text())
    await until(lambda: stored_sessions(home) == 0)


async def test_with_a_token(start, model, tmp_path):
    home = tmp_path / "hermes"
    async with dashboard(home, model, "127.0.0.1") as url:
        hermes = {"type": "hermes", "url": url}
        bridge = await start({"agents": {"hermes": hermes, "wrong": hermes | {"token": "not-it"}}})
        await answers_with_history_and_an_image(bridge, model, home)
        await declines_questions_and_approvals(bridge, model, home)
        await leaves_references_as_text(bridge, model, home)
        await interrupts_when_the_caller_leaves(bridge, model, home)
        await reports_a_failure(bridge, model, home)
        assert "Fix `token`" in (await bridge.send(agent="wrong")).text
        await keeps_twenty_callers_apart(bridge, model, home)


async def test_with_a_password(start, model, tmp_path):
    home = tmp_path / "hermes"
    login = {f"HERMES_DASHBOARD_BASIC_AUTH_{key.upper()}": value for key, value in LOGIN.items()}
    # Hermes wants a login on any address but 127.0.0.1.
    async with dashboard(home, model, "127.0.0.2", **login) as url:
        hermes = {"type": "hermes", "url": url, **LOGIN}
        wrong = hermes | {"password": "not-it"}
        bridge = await start({"agents": {"hermes": hermes, "wrong": wrong}})
        await answers_with_history_and_an_image(bridge, model, home)
        assert "refused the login (HTTP 401)" in (await bridge.send(agent="wrong")).text
        await keeps_twenty_callers_apart(bridge, model, home)
