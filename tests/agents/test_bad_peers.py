"""Whatever stands at `url`, the error is quick and clear, and holds no token."""

import logging
import socket

import pytest
from aiohttp import web

from bridge.agents.remote import MAX_RECEIVED_BYTES
from tests.agents.caller import Calling, Gate
from tests.support.hermes import serving

TOKEN = "a-callers-own-token"

pytestmark = pytest.mark.parametrize("kind", ["agent_zero", "hermes"])


@pytest.fixture(autouse=True)
def no_token_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    yield
    assert not [each for each in caplog.get_records("call") if TOKEN in each.getMessage()]


def peer(answer):
    """A server that gives this answer to all but Hermes' open status route."""

    async def status(request):
        return web.json_response({})

    return serving([web.get("/api/status", status), web.route("*", "/{path:.*}", answer)])


async def complaint(kind, url):
    calling = Calling({"type": kind, "url": url, "token": TOKEN})
    message, health = await calling.failure(), await calling.health()
    assert health.status == "error"
    assert TOKEN not in message + health.detail
    return message


async def test_a_dead_host(kind):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        assert f"cannot be reached at {address}" in await complaint(kind, f"http://{address}")


async def test_a_redirect_is_not_followed(kind):
    paths = []

    async def redirect(request):
        paths.append(request.path)
        raise web.HTTPTemporaryRedirect(f"/elsewhere/{TOKEN}")

    async with peer(redirect) as url:
        assert "redirect, which is not followed" in await complaint(kind, url)
    assert len(paths) == 2 and not any("elsewhere" in path for path in paths)


async def test_another_kind_of_server(kind):
    async def page(request):
        return web.Response(status=404, text=f"<h1>No {request.rel_url}</h1>")

    async with peer(page) as url:
        assert "HTTP 404" in await complaint(kind, url)


async def test_something_that_is_not_http(kind):
    async def babble(request):
        request.transport.write(f"what is {request.rel_url}\r\n\r\n".encode())
        request.transport.close()
        return web.Response()

    async with peer(babble) as url:
        assert "broke off the exchange" in await complaint(kind, url)


async def test_garbled_json(kind):
    async def garble(request):
        return web.Response(text='{"result": ', headers={"Mcp-Session-Id": "1"})

    async with serving([web.route("*", "/{path:.*}", garble)]) as url:
        assert "unreadable" in await complaint(kind, url)


async def test_an_oversized_body(kind):
    async def flood(request):
        return web.Response(body=bytes(MAX_RECEIVED_BYTES + 1))

    async with serving([web.route("*", "/{path:.*}", flood)]) as url:
        assert "more than 16 MiB" in await complaint(kind, url)


async def test_a_silent_peer_fails_its_probe(kind, monkeypatch):
    monkeypatch.setattr("bridge.agents.remote.PROBE_SECONDS", 0.05)
    async with peer(Gate().__call__) as url:
        health = await Calling({"type": kind, "url": url, "token": TOKEN}).health()
    assert "did not answer within" in health.detail
