"""Serving HTTP on sockets that are already bound."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from bridge.server.app import open_app, ops_app
from bridge.server.bursts import Acceptor
from bridge.server.connection import Connection, Crowd
from bridge.server.sockets import Sockets
from bridge.service import Service

# Longer than a proxy's idle time-out, so that the proxy never reuses a connection as it closes.
KEEP_ALIVE_SECONDS = 75
LAST_WORDS_SECONDS = 2.0  # for aborted turns to tell their callers


@asynccontextmanager
async def serving(service: Service, sockets: Sockets) -> AsyncIterator["Listener"]:
    """Leaving it ends the turns and the connections that are left; `Listener.drain` spares them."""
    async with AsyncExitStack() as stack:
        if sockets.ops:
            stack.push_async_callback(Listener(ops_app(service), sockets.ops, service).close)
        app = await stack.enter_async_context(open_app(service))
        listener = Listener(app, sockets.main, service)
        stack.push_async_callback(listener.close)
        stack.callback(service.abort)
        yield listener


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, bound: socket.socket, service: Service) -> None:
        connection = partial(Connection, lambda: service.settings.server.read_timeout, Crowd())
        config = uvicorn.Config(
            app,
            http=connection,  # type: ignore[arg-type]
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)
        self._acceptor = Acceptor(
            bound, partial(connection, config=config, server_state=self.server_state, app_state={})
        )
        self._running = asyncio.create_task(self.serve([]))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.servers.append(self._acceptor)  # type: ignore[arg-type]  # so that shutdown closes it

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals belong to the process, which drains in its own way

    async def drain(self, delay: float) -> None:
        """Accept for `delay` more seconds, keeping no connection alive; then await the requests."""
        self.config.timeout_lame_duck = delay  # type: ignore[assignment]
        self.should_exit = True
        await asyncio.shield(self._running)

    async def close(self) -> None:
        self.should_exit = True
        await asyncio.wait([self._running], timeout=LAST_WORDS_SECONDS)
        self.force_exit = True
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await self._running
