"""The console's files, as they are served. tests/real/test_console.py drives it in a browser."""

import asyncio
import posixpath
import re
from urllib.parse import urlsplit

import pytest

from bridge.api.console import FOLDER, PAGE, TYPES
from bridge.catalog.source import Source
from tests.support.bridge import write_config

REFERENCE = re.compile(r'(?:href=|src=|url\(|from )"([^"#][^"]*)"')


async def test_the_page_and_all_that_it_names_are_served_without_a_key(start):
    bridge = await start({"auth": {"keys": {"me": {"key": "a-key-for-the-console"}}}})
    paths = ["/"]
    for path in paths:
        response = await bridge.http.get(path)
        assert response.status_code == 200, path
        suffix = posixpath.splitext(path)[1] or ".html"
        assert response.headers["content-type"].startswith(TYPES[suffix])
        for reference in [] if "/vendor/" in path else REFERENCE.findall(response.text):
            assert not re.match(r"/|\w+:", reference), f"{path} has an absolute URL"
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), reference))
            paths += [] if target in paths else [target]
    shipped = {path.relative_to(FOLDER) for path in FOLDER.rglob("*") if path.suffix in TYPES}
    assert set(paths[1:]) == {
        f"/console/{each.as_posix()}" for each in shipped if each.name != PAGE
    }
    assert (await bridge.http.get("/v1/agents")).status_code == 401


@pytest.mark.parametrize("path", ["/", "/console/icon.svg"])
async def test_the_policy_allows_nothing_inline_or_foreign(start, path):
    headers = (await (await start()).http.get(path)).headers
    policy = dict(each.split(" ", 1) for each in headers["content-security-policy"].split("; "))
    for name in ("default-src", "frame-ancestors", "base-uri", "form-action"):
        assert policy[name] == "'none'"
    for name in ("script-src", "style-src", "connect-src", "font-src"):
        assert policy[name] == "'self'"
    assert policy["img-src"] == "'self' data:"
    assert headers["x-content-type-options"] == "nosniff"


async def test_a_browser_asks_again_and_is_sent_only_what_has_changed(start):
    http = (await start()).http
    first = await http.head("/console/main.js")
    assert (first.headers["cache-control"], first.content) == ("no-cache", b"")
    weakened = {"If-None-Match": f"W/{first.headers['etag']}"}  # as a compressing proxy does
    assert (await http.get("/console/main.js", headers=weakened)).status_code == 304
    assert (await http.get("/console/api.js", headers=weakened)).status_code == 200
    assert (await http.post("/")).status_code == 405


async def test_no_path_leads_out_of_the_folder(start):
    address = urlsplit((await start()).url)

    async def status(path):  # by hand, since a client would tidy the path first
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        writer.write(f"GET /console/{path} HTTP/1.0\r\n\r\n".encode())
        answer = await reader.read()
        writer.close()
        await writer.wait_closed()
        return int(answer.split()[1])

    assert await status("main.js") == 200
    for path in (
        "../__init__.py",
        "%2e%2e%2f__init__.py",
        "..%5c__init__.py",
        "../static/main.js",
        f"{(FOLDER / 'main.js').as_uri().removeprefix('file://')}",
        "main.js%00",
        "../v1/agents",
        "views",
        PAGE,
    ):
        assert await status(path) == 404, path


async def test_the_switch_is_heeded_after_a_reload_too(start, model, tmp_path):
    bridge = await start({"server": {"console": False}})
    assert "server.console" in (await bridge.http.get("/")).json()["error"]["message"]
    for console, expected in ((True, 200), (False, 404)):
        path = write_config(tmp_path, {"server": {"console": console}}, model.provider())
        bridge.service.swap(Source(path).catalog(bridge.service.catalog))
        for each in ("/", "/console/main.js"):
            assert (await bridge.http.get(each)).status_code == expected


async def test_the_desktop_entry_is_only_for_the_person_at_this_machine(start):
    path, http = "/console/claude-desktop.json", (await start()).http
    assert "--desktop" in (await http.get(path)).json()["mcpServers"]["agent-bridge"]["args"]
    proxied = (await start({"server": {"allowed_hosts": ["bridge.example"]}})).http
    for headers in ({"Host": "bridge.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert (await proxied.get(path, headers=headers)).status_code == 404
    for auth in ("none", {"keys": {"me": {"key": "a-key-for-the-console"}}}):
        assert (await (await start({"auth": auth})).http.get(path)).status_code == 404


def test_each_vendored_package_has_its_licence_and_version():
    listing = (FOLDER / "vendor/README.md").read_text(encoding="utf-8")
    folders = [each for each in (FOLDER / "vendor").iterdir() if each.is_dir()]
    assert folders
    for folder in folders:
        assert (folder / "LICENSE").stat().st_size
        assert re.search(rf"\| `{folder.name}` \| \S+ \| \d+\.\d+\.\d+ \|", listing)
