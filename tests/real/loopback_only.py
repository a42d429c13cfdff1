"""Run a program in a network namespace that has only loopback, beside a test's own servers.

Each port that the test names is carried into the namespace through a Unix socket. This file is
also the script that runs inside, so it imports only the standard library.
"""

import asyncio
import fcntl
import socket
import struct
import sys
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

# A process namespace too, so that nothing that the program starts outlives the test.
UNSHARE = ("--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@asynccontextmanager
async def loopback_only(ports):
    """Gives the arguments of `unshare` that go before a command."""
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())  # a socket's path is short
        for port in ports:
            onward = partial(_relay, partial(asyncio.open_connection, "127.0.0.1", port))
            stack.callback((await asyncio.start_unix_server(onward, f"{folder}/{port}")).close)
        yield (*UNSHARE, sys.executable, "-I", __file__, folder)


async def _relay(connect, reader, writer):
    async def pump(source, sink):
        with suppress(OSError):
            while data := await source.read(2**16):
                sink.write(data)
                await sink.drain()
        sink.close()

    with suppress(asyncio.CancelledError, OSError), closing(writer):
        far_reader, far_writer = await connect()
        with closing(far_writer):
            await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))


async def _inside(sockets, command):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    for path in sockets:
        onward = partial(_relay, partial(asyncio.open_unix_connection, path))
        await asyncio.start_server(onward, "127.0.0.1", int(path.name))
    return await (await asyncio.create_subprocess_exec(*command)).wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(_inside(Path(sys.argv[1]).iterdir(), sys.argv[2:])))
