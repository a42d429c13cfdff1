"""`agent-bridge ask`"""

import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from bridge.cli import FAILED, UsageError
from bridge.cli.client import Failure
from bridge.cli.inputs import image_argument, read_stdin
from bridge.cli.options import Config, Context, Flag, Key, Model, Url, read_context
from bridge.cli.terminal import as_json, note
from bridge.cli.turn import connect, take_turn
from bridge.core.text import encodable

OPTION = re.compile(r"--?[A-Za-z][\w-]*(?==|\Z)")  # "-" and "- milk, eggs" are not


def ask(
    agent: str,
    /,
    *message: Annotated[str, Parameter(allow_leading_hyphen=True)],
    image: Annotated[list[Path] | None, Parameter(negative=())] = None,
    json: Flag = False,
    context: Context = None,
    url: Url = None,
    key: Key = None,
    config: Config = None,
    model: Model = None,
) -> int:
    """Send an agent one message, and print its answer.

    Args:
        agent: The agent's name.
        message: The text. What is piped in follows it; with - or no text, that is all.
        image: Attach this image file. May be repeated.
        json: Print the whole result, or the error, as one JSON object.
    """
    images = [image_argument(path) for path in image or ()]
    text = _text(message, has_images=bool(images))
    if not text.strip() and not images:
        raise UsageError(
            "there is nothing to send. Give an agent's name and then a message, as in: "
            'agent-bridge ask assistant "Hello"'
        )
    try:
        with connect(agent, config, model, url, key, read_context(context)) as client:
            result = take_turn(client, {"message": text, "images": images}, show_answer=not json)
    except Failure as failure:
        note(str(failure))
        result = {"error": {"code": failure.code, "message": failure.message}}
    if json:
        print(as_json(result))
    return FAILED if "error" in result else 0


def _text(words: tuple[str, ...], *, has_images: bool) -> str:
    for option in filter(None, map(OPTION.match, words)):
        raise UsageError(
            f"there is no option {option[0]}; see --help. If it is text, quote the whole message"
        )
    dash = words[-1:] == ("-",)
    typed = encodable(" ".join(words[:-1] if dash else words))
    only_source = not (words or has_images or sys.stdin is None or sys.stdin.isatty())
    return "\n\n".join(filter(None, [typed, read_stdin(expected=dash or only_source)]))
