"""The entry by which an MCP client starts a bridge with these settings."""

import os
import re
import sys
from pathlib import Path

from bridge.config.settings import Settings
from bridge.core.messages import Json


def entry_name(settings: Settings) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", settings.name).strip("-") or "agent-bridge"


def launch_entry(settings: Settings) -> Json:
    """With full paths, since a desktop client has neither this folder nor this PATH."""
    # -P: a folder named bridge where the client starts it must not stand in for the package.
    arguments = ["-P", "-m", "bridge", "serve", "--stdio", "--desktop"]
    arguments += ["--config", str(settings.path)]
    arguments += ["--model", settings.model_override] if settings.model_override else []
    # Not resolved: the link is what makes it the virtual environment's interpreter.
    entry: Json = {"command": str(Path(sys.executable).absolute()), "args": arguments}
    if any(server.command for server in settings.mcp_servers.values()):
        entry["env"] = {"PATH": search_path()}
    return entry


def search_path() -> str:
    """All of it, since a launcher such as npx goes on to look for other programs."""
    return os.pathsep.join(dict.fromkeys(filter(os.path.isabs, os.get_exec_path())))
