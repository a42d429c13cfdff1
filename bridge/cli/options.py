"""The options that commands share."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from cyclopts import Parameter

from bridge.cli import UsageError
from bridge.core.text import encodable

Config = Annotated[
    Path | None,
    Parameter(help="The file to read; else $BRIDGE_CONFIG, ./agents.yaml or the packaged default."),
]
Model = Annotated[
    str | None, Parameter(help="The default model, such as ollama/qwen3; else $BRIDGE_MODEL.")
]
Url = Annotated[
    str | None, Parameter(help="Use the bridge that runs at this address, and no agents.yaml.")
]
Key = Annotated[str | None, Parameter(help="The key for --url; else $BRIDGE_KEY.")]
Context = Annotated[
    list[str] | None,
    Parameter(negative=(), help="NAME=VALUE, for the turn's context. May be repeated."),
]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]

_ENDPOINT = re.compile(r"(/agents/[^/]+/mcp|/mcp|/v1)$")


def read_context(pairs: list[str] | None) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs or ()]
    if not all(name.strip() and sign for name, sign, _ in split):
        raise UsageError("--context takes NAME=VALUE, as in: --context user=ann")
    return {name.strip(): encodable(value) for name, _, value in split}


def read_url(url: str, model: str | None) -> tuple[str, str]:
    """The root of the bridge that `--url` names, and the MCP endpoint there."""
    if model:
        raise UsageError("a running bridge chooses its own models. Leave out --model or --url")
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    # Neither error repeats the address, which may hold a secret.
    if not valid or " " in url or not url.isprintable():
        raise UsageError("--url must be a bridge's address, such as http://127.0.0.1:8080")
    if "@" in parts.netloc or parts.query:
        raise UsageError("--url takes no user, password or query. Put a key in $BRIDGE_KEY")
    origin, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
    root = origin + _ENDPOINT.sub("", path)
    return root, origin + path if path.endswith("/mcp") else f"{root}/mcp"
