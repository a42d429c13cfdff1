import asyncio

from bridge import catalog
from tests.support.waiting import until


async def test_probes_answer_head_any_host_and_http_1_0(start):
    bridge = await start({"name": "lab", "auth": {"keys": {"a": {"key": "a-long-key"}}}})
    port = int(bridge.url.rpartition(":")[2])

    for path in ("/live", "/ready", "/health", "/metrics", "/agents/assistant/ready"):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"HEAD {path} HTTP/1.0\r\nHost: proxy.example\r\n\r\n".encode())
        assert (await reader.read()).startswith(b"HTTP/1.1 200"), path
        writer.close()
    assert (await bridge.http.get("/live")).json() == {"status": "alive"}
    assert (await bridge.http.get("/ready")).json() == {"status": "ready"}
    assert (await bridge.http.get("/health")).json() == {"status": "ok", "service": "lab"}


async def test_an_outage_shows_for_the_agent_but_not_for_the_replica(
    start, model, monkeypatch, caplog
):
    monkeypatch.setattr(catalog, "PROBE_SECONDS_WHILE_DOWN", 0.02)
    await model.stop()
    bridge = await start()

    await until(lambda: _is(bridge, "error"))
    assert (await bridge.http.get("/agents/assistant/ready")).status_code == 503
    assert (await bridge.http.get("/ready")).status_code == 200
    assert await bridge.metric("bridge_dependency_up", name="lab/m") == 0
    await model.__aenter__()
    await until(lambda: _is(bridge, "ok"))
    assert await bridge.metric("bridge_dependency_up", name="lab/m") == 1
    assert model.requests == []
    assert "lab/m is unavailable: no answer from" in caplog.text


async def _is(bridge, status):
    health = await bridge.health()
    return health["status"] == health["agents"]["assistant"]["dependencies"][0]["status"] == status


async def test_the_registry_gives_each_agents_own_url(start):
    agents = {"assistant": {"description": "long\n" * 50}}
    server = {"public_url": "https://bridge.example/base/"}
    bridge = await start({"namespace": "com.example", "agents": agents, "server": server})

    [entry] = (await bridge.http.get("/.well-known/mcp/server.json")).json()["servers"]

    listed = entry["server"]
    assert (listed["name"], len(listed["description"])) == ("com.example/assistant", 100)
    assert listed["remotes"][0]["url"] == "https://bridge.example/base/agents/assistant/mcp"
    assert listed["capabilities"]["model"] == "lab/m"


async def test_healthz_answers_as_ready_does(start):
    bridge = await start({"auth": {"keys": {"a": {"key": "a-long-key"}}}})
    for bridge.service.draining, status in ((False, 200), (True, 503)):
        healthz, ready = [await bridge.http.get(path) for path in ("/healthz", "/ready")]
        assert (healthz.status_code, healthz.json()) == (status, ready.json())
