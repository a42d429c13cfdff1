import asyncio
import json
import logging
import sys
from asyncio.subprocess import PIPE

import pytest

from bridge.config import LoggingSettings
from bridge.core.text import remember_secrets
from bridge.telemetry import configure_logging
from tests.support.models import KEY
from tests.telemetry.team import FILES, PRIVATE, TEAM, converse

log = logging.getLogger("bridge.test")


@pytest.fixture(autouse=True)
def restore_logging():
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    yield
    root.handlers[:] = handlers
    root.setLevel(level)
    logging.getLogger("bridge").setLevel(logging.NOTSET)
    logging.captureWarnings(False)


def records(capsys):
    printed = capsys.readouterr()
    assert printed.out == ""
    return [json.loads(line) for line in printed.err.splitlines()]


@pytest.mark.parametrize("content", [False, True])
async def test_one_line_closes_a_turn_with_content_only_when_asked(start, model, capsys, content):
    configure_logging(LoggingSettings(level="debug", content=content))
    bridge = await start({**TEAM, "logging": {"content": content}}, files=FILES)
    answer = await converse(bridge, model)
    await bridge.rpc("tools/call", {"name": "assistant_send_message", "arguments": PRIVATE})
    await bridge.rpc("tools/call", {"name": [PRIVATE, KEY]}, era="2025-11-25")

    logged = records(capsys)
    finished, failed = [each for each in logged if each["message"].startswith("turn_")]
    assert (
        finished.items()
        >= {
            "level": "info",
            "turn_id": answer.turn["turn_id"],
            "conversation_id": "c\n1",
            "agent": "assistant",
            "outcome": "ok",
            "model": "lab/m",
            "input_tokens": answer.turn["usage"]["input_tokens"],
            "warnings": 1,
        }.items()
    )
    assert (failed["level"], failed["outcome"]) == ("warning", "upstream_error")
    assert (PRIVATE in str(logged)) == content
    assert KEY not in str(logged)


@pytest.mark.parametrize("content", [False, True])
def test_a_traceback_gives_places_and_types_but_no_words(capsys, content):
    configure_logging(LoggingSettings(content=content))
    try:
        try:
            raise KeyError(PRIVATE)
        except KeyError as error:
            raise ExceptionGroup("several", [error]) from None
    except ExceptionGroup as group:
        log.exception("failed: %r", group.exceptions[0])
    (record,) = records(capsys)
    assert record["message"].startswith("failed: KeyError")
    assert "from KeyError" in record["exception"]
    assert "test_logs.py:" in record["exception"]
    assert (PRIVATE in record["message"]) == (PRIVATE in record["exception"]) == content


def test_libraries_are_quiet_and_quote_nothing(capsys):
    configure_logging(LoggingSettings(level="debug"))
    sdk = logging.getLogger("openai.test")
    sdk.setLevel(logging.DEBUG)
    sdk.info("Request options %s", PRIVATE)
    logging.getLogger("mcp.server").warning(f"Failed to validate request: {PRIVATE}")
    logging.getLogger("fastmcp.server").warning("Unknown tool %s", "private words")
    logging.getLogger("uvicorn.error").warning("Invalid HTTP request received.")
    configure_logging(LoggingSettings(content=True))
    logging.getLogger("httpx2").error("Lost http://me:pass@127.0.0.1:9/mcp/t-token?key=1 again")
    assert [record["message"] for record in records(capsys)] == [
        "Failed to validate request […]",
        "Unknown tool […]",
        "Invalid HTTP request received.",
        "Lost http://127.0.0.1:9 again",
    ]


@pytest.mark.parametrize("form", ["text", "json"])
def test_text_cannot_forge_a_line_move_the_cursor_or_show_a_secret(capsys, form):
    logging.getLogger().handlers.clear()  # pytest's own cannot report a lone surrogate
    configure_logging(LoggingSettings(format=form))
    remember_secrets(['quoted"secret'])
    text = 'a\n12:00:00 info forged\r\x1b[2J\x9b\u2028\ud800 quoted"secret'
    log.info("%s", text, extra={"fields": {"id": text}})
    log.info("an odd field %s", PRIVATE, extra={"fields": {"odd": object()}})
    printed = capsys.readouterr().err
    assert printed.replace("\n", "").isprintable()
    assert len([line for line in printed.splitlines() if not line.startswith(" ")]) == 2
    assert printed.count("[secret]") == 2
    assert PRIVATE not in printed


CHATTY = """
import logging
from bridge.config import LoggingSettings
from bridge.telemetry import configure_logging
configure_logging(LoggingSettings())
for number in range(1000):
    logging.getLogger("bridge").info("%d %s", number, "x" * 1000)
print("done", flush=True)
input()
"""


async def test_a_pipe_that_nobody_reads_stops_nothing():
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", CHATTY, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    assert (await process.stdout.readline()).strip() == b"done"
    _, logged = await process.communicate(b"\n")
    numbers = [int(json.loads(line)["message"].split()[0]) for line in logged.splitlines()]
    assert numbers == list(range(1000))


async def test_a_warning_about_the_file_is_a_line_of_the_log(spawn):
    bridge = await spawn({"auth": {"keys": {"team": {"key": "short"}}}})

    (line,) = [each for each in bridge.log().splitlines() if "may be guessed" in each]
    assert json.loads(line)["level"] == "warning"
