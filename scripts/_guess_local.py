"""Whether `serve` is likely to want the embedded model, judged before any library is installed.

A wrong no costs a second install, and a wrong yes a larger first one. Neither changes the model.
"""

import argparse
import os
import re
from pathlib import Path


def guess_local(arguments):
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", nargs="?")
    parser.add_argument("--model", nargs="?")
    parser.add_argument("-h", "--help", action="store_true")
    given, _ = parser.parse_known_args(arguments)
    if given.help:
        return False
    usual = "agents.yml" if Path("agents.yml").exists() else "agents.yaml"
    path = Path(given.config or os.environ.get("BRIDGE_CONFIG") or usual)
    config = _without_comments(path)
    dotenv = re.findall(r"(\w+) *= *[\"']?([^\s\"']+)", _without_comments(path.parent / ".env"))
    variables = {**dict(dotenv), **os.environ}

    own = re.findall(r"\bmodel:(.*)", config)
    written = re.search(r"\bdefault_model:(.*)", config)
    default = given.model or variables.get("BRIDGE_MODEL") or (written and written[1])
    models = " ".join([*own, default or ("" if own else "auto")])
    has_key = variables.get("ANTHROPIC_API_KEY") or variables.get("OPENAI_API_KEY")
    return bool(re.search(r"(?<![\w/-])" + ("embedded" if has_key else "(embedded|auto)"), models))


def _without_comments(path):
    try:
        return re.sub(r"#.*", "", path.read_text(encoding="utf-8", errors="replace"))
    except OSError:
        return ""
