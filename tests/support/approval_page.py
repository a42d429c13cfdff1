"""A bridge on stdio that asks for approvals on its page, and a `$BROWSER` that notes addresses."""

import os
import sys
from contextlib import asynccontextmanager

from fastmcp import Client
from fastmcp.client.transports import StdioTransport

from tests.support.waiting import until


class Browser:
    """It prints the address too, as `xdg-open` may. `then` is the rest of its shell script."""

    def __init__(self, folder, then=""):
        self.command, self._file = folder / "browser", folder / "addresses"
        self._file.touch()
        self.command.write_text(f'#!/bin/sh\necho "$1" | tee -a "{self._file}" >&2\n{then}\n')
        self.command.chmod(0o700)
        # Without a display, `webbrowser` has no real browser to fall back on.
        self.env = {"BROWSER": str(self.command), "DISPLAY": "", "WAYLAND_DISPLAY": ""}

    @property
    def addresses(self):
        return self._file.read_text().split()

    async def address(self, index=0):
        await until(lambda: len(self.addresses) > index)
        return self.addresses[index]


@asynccontextmanager
async def on_stdio(config, browser, *flags):
    """Its log is `stderr.log`, beside `config`."""
    arguments = ["-m", "bridge", "serve", "--stdio", "--config", str(config), *flags]
    log, env = config.with_name("stderr.log"), {**os.environ, **browser.env}
    stdio = StdioTransport(sys.executable, arguments, env=env, keep_alive=False, log_file=log)
    async with Client(stdio, mode="legacy") as client:
        yield client


async def say(client, message="pay"):
    return await client.call_tool("assistant_send_message", {"message": message})


async def reply_to(client, pending, **arguments):
    return await client.call_tool("get_reply", {"handle": fields(pending)["handle"], **arguments})


def fields(result):
    return result.meta["bridge/turn"]
