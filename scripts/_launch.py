"""Set up what a command of the bridge needs, and run it with this script's arguments."""

import subprocess
import sys

from _guess_local import guess_local
from _setup import PYTHON, ROOT, STAMP, become, set_up


def lacks_local():
    command = [PYTHON, "-P", ROOT / "scripts/_lacks_local.py", *sys.argv[1:]]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def launch(command):
    # Only the installed bridge can read agents.yaml properly, so the first install goes by a guess.
    guessed = ["local"] if not STAMP.exists() and guess_local(sys.argv[1:]) else []
    if "local" not in set_up(["documents", *guessed]) and lacks_local():
        set_up(["local"])
    become(PYTHON, "-P", "-m", "bridge", command, *sys.argv[1:])
