"""`agent-bridge ask`"""

import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from bridge.cli import FAILED, UsageError
from bridge.cli.client import Failure
from bridge.cli.inputs import file_argument, image_argument, read_stdin
from bridge.cli.options import Config, Context, Flag, Key, Model, Url, read_context
from bridge.cli.outputs import save_files
from bridge.cli.terminal import as_json, note
from bridge.cli.turn import connect, take_turn
from bridge.core.text import encodable

OPTION = re.compile(r"--?[A-Za-z][\w-]*(?==|\Z)")  # "-" and "- milk, eggs" are not


def ask(
    agent: str,
    /,
    *message: Annotated[str, Parameter(allow_leading_hyphen=True)],
    image: Annotated[list[Path] | None, Parameter(negative=())] = None,
    file: Annotated[list[Path] | None, Parameter(negative=())] = None,
    save: Path | None = None,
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
        file: Attach this PDF, Office or text file. May be repeated.
        save: Write the files that the agent returns into this folder.
        json: Print the whole result, or the error, as one JSON object.
    """
    images = [image_argument(path) for path in image or ()]
    files = [file_argument(path) for path in file or ()]
    text = _text(message, has_attachments=bool(images or files))
    if not (text.strip() or images or files):
        raise UsageError(
            "there is nothing to send. Give an agent's name and then a message, as in: "
            'agent-bridge ask assistant "Hello"'
        )
    try:
        with connect(agent, config, model, url, key, read_context(context)) as client:
            arguments = {"message": text, "images": images, "files": files}
            result = take_turn(client, arguments, show_answer=not json)
    except Failure as failure:
        note(str(failure))
        result = {"error": {"code": failure.code, "message": failure.message}}
    if json:
        print(as_json(result))
    if save or not json:
        save_files(result, save)
    return FAILED if "error" in result else 0


def _text(words: tuple[str, ...], *, has_attachments: bool) -> str:
    for option in filter(None, map(OPTION.match, words)):
        raise UsageError(
            f"there is no option {option[0]}; see --help. If it is text, quote the whole message"
        )
    dash = words[-1:] == ("-",)
    typed = encodable(" ".join(words[:-1] if dash else words))
    only_source = not (words or has_attachments or sys.stdin is None or sys.stdin.isatty())
    return "\n\n".join(filter(None, [typed, read_stdin(expected=dash or only_source)]))
