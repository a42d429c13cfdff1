"""Each reliance on a library's internals, by name, so that an upgrade says which one broke."""

import ast
import codecs
import inspect
import io
from pathlib import Path

import anthropic
import openai
import pytest
import uvicorn
from fastmcp import Client, FastMCP
from mcp.client import streamable_http
from prometheus_client import values
from prometheus_client.mmap_dict import MmapedDict
from sse_starlette.sse import AppStatus
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bridge import net
from bridge.compat import aiohttp, dotenv, fastmcp, httpx, mcp, prometheus
from bridge.compat.uvicorn import HttpConnection

PACKAGE = Path(__file__).parents[1] / "bridge"
INTERNAL = ("uvicorn.protocols", "prometheus_client.mmap_dict", "dotenv.parser", "sse_starlette")


def test_no_other_module_imports_internals():
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("compat/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert not node.module.startswith(INTERNAL) and "._" not in node.module, path


def test_uvicorn_has_each_method_that_our_connection_extends():
    source = inspect.getsource(HttpConnection)
    extended = [name for name in vars(HttpConnection) if f"super().{name}(" in source]
    assert "_start_asgi_task" in extended
    assert [name for name in extended if not hasattr(HttpToolsProtocol, name)] == []


def test_uvicorn_can_be_a_lame_duck():
    assert "timeout_lame_duck" in inspect.signature(uvicorn.Config).parameters


def test_fastmcp_serves_http_from_one_route():
    assert callable(fastmcp.transport_of(FastMCP().http_app()))


async def test_a_fastmcp_tool_result_can_carry_anything():
    class Server(FastMCP):
        async def call_tool(self, *_, **__):
            content = [{"type": "text", "text": "as it was"}]
            return fastmcp.as_it_is({"resultType": "complete", "content": content})

    async with Client(Server()) as client:
        assert (await client.call_tool_mcp("any", {})).content[0].text == "as it was"


def test_fastmcp_loads_its_store_for_state_in_one_method():
    assert "_state_store" in inspect.getsource(FastMCP._warm_request_imports)


def test_sse_starlette_can_leave_streams_alone_at_sigterm():
    fastmcp.let_streams_outlive_sigterm()
    assert AppStatus.enable_automatic_graceful_drain is False


def test_the_mcp_sdk_words_a_failed_first_send_as_we_expect():
    assert "HTTP request failed" in inspect.getsource(streamable_http)


def test_a_decoder_bounds_the_lines_of_the_mcp_sdks_stdio(monkeypatch):
    monkeypatch.setattr(mcp, "MAX_MESSAGE_BYTES", 3)
    decoder = codecs.getincrementaldecoder(mcp.BOUNDED_UTF_8)()
    assert decoder.decode(b"abc\nab") == "abc\n"  # the rest waits for the end of its line
    with pytest.raises(ConnectionError):
        decoder.decode(b"cd")


def test_prometheus_writes_its_series_through_one_class(tmp_path):
    assert "MmapedDict(" in inspect.getsource(values.MultiProcessValue)
    file = prometheus.SeriesFile(str(tmp_path / "counter_1.db"))
    file.write_value("key", 2, 0)
    file._file.close()
    (row,) = MmapedDict.read_all_values_from_file(str(tmp_path / "counter_1.db"))
    assert row[:2] == ("key", 2)


def test_dotenv_tells_each_entrys_line_and_spelling():
    _, entry = dotenv.parse_stream(io.StringIO("A=1\nB='2'\n"))
    assert (entry.original.line, entry.original.string, entry.value) == (2, "B='2'\n", "2")


def test_httpx_gives_its_proxy_rules(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", ".inside.invalid")
    assert httpx.proxy_for("https://models.invalid/v1") == "http://proxy.invalid:3128"
    assert httpx.proxy_for("https://models.inside.invalid/v1") is None


@pytest.mark.parametrize("sdk", [anthropic, openai])
async def test_an_sdks_aiohttp_client_takes_our_session_and_shows_its_response(sdk, model):
    made = []
    async with sdk.DefaultAioHttpClient(trust_env=False) as client:
        aiohttp.use_sessions(client, lambda: made.append(net.session()) or made[0])
        async with client.stream("GET", f"{model.url}/v1/models") as response:
            assert aiohttp.response_under(response).status == response.status_code
    assert [session.closed for session in made] == [True]
