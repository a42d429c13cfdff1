"""The released bridge, as `scripts/install-programs release` installs it from the history."""

from tests.real.programs import installed
from tests.support.bridge import in_subprocess


def release_python():
    """Isolated, or PYTHONPATH or the working folder could give it today's code."""
    return [str(installed("release/bin/python")), "-I"]


def release_command():
    """Its `agent-bridge`."""
    return [*release_python(), "-m", "bridge"]


def release_source():
    """Its whole tree, with the docs and the examples."""
    return installed("release/source")


def released_bridge(config, *arguments, env=None):
    """`async with released_bridge(path) as bridge` serves that agents.yaml; see `in_subprocess`."""
    env = {"PYTHONPATH": "", **(env or {})}  # for its workers
    return in_subprocess(config, *arguments, env=env, command=release_command())
