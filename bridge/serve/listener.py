"""Serving HTTP on sockets that are already bound."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from bridge.serve.app import open_app, ops_app
from bridge.serve.connection import Crowd, HttpConnection
from bridge.serve.sockets import Sockets
from bridge.service import Service

# Longer than a proxy's idle time-out, so that the proxy never reuses a connection as it closes.
KEEP_ALIVE_SECONDS = 75
LAST_WORDS_SECONDS = 2.0  # for aborted turns to tell their callers

ACCEPTS_PER_ROUND = 256
ACCEPT_REST_SECONDS = 1.0  # when the process has run out of descriptors

log = logging.getLogger(__name__)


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
        connection = partial(HttpConnection, lambda: service.settings.server.read_timeout, Crowd())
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


class Acceptor:
    """uvloop takes one connection in each round of the loop, however long the rounds are."""

    def __init__(self, listener: socket.socket, connection: Callable[[], asyncio.Protocol]) -> None:
        listener.setblocking(False)
        self._listener = listener
        self._connection = connection
        self._opening: set[asyncio.Task[None]] = set()
        self._accepting = asyncio.create_task(self._accept())

    def close(self) -> None:
        self._accepting.cancel()

    async def wait_closed(self) -> None:
        await asyncio.wait([self._accepting, *self._opening])

    async def _accept(self) -> None:
        with self._listener as listener:
            while True:
                try:
                    self._take(await asyncio.get_running_loop().sock_accept(listener))
                    for _ in range(ACCEPTS_PER_ROUND):
                        self._take(listener.accept())
                    await asyncio.sleep(0)
                except (BlockingIOError, ConnectionError):
                    pass
                except OSError as error:
                    log.warning("cannot accept connections: %s. Raise ulimit -n", error.strerror)
                    await asyncio.sleep(ACCEPT_REST_SECONDS)

    def _take(self, accepted: tuple[socket.socket, object]) -> None:
        task = asyncio.create_task(self._open(accepted[0]))
        self._opening.add(task)
        task.add_done_callback(self._opening.discard)

    async def _open(self, caller: socket.socket) -> None:
        with suppress(OSError):  # it has left already
            caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            await asyncio.get_running_loop().connect_accepted_socket(self._connection, caller)
        except OSError:
            caller.close()
