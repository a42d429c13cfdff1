"""Editing a running bridge's files, and reaching its workers."""

import signal
from contextlib import suppress

import httpx2
import psutil

from tests.support.models import Call
from tests.support.waiting import until


def edit(bridge, files):
    """None deletes a file."""
    for name, text in files.items():
        path = bridge.config.parent / name
        path.unlink() if text is None else path.write_text(text)


async def reloads(bridge, outcome):
    return await bridge.metric("bridge_config_reloads_total", outcome=outcome)


async def reload(bridge, files, outcome="ok", workers=1):
    """For a bridge with `reload: false`, so that no half-made edit is loaded."""
    before = await reloads(bridge, outcome)

    async def is_done():
        return await reloads(bridge, outcome) == before + workers

    edit(bridge, files)
    bridge.process.send_signal(signal.SIGHUP)
    await until(is_done, 60)


async def result_of(bridge, model, tool, **options):
    """What the model is told when it calls `tool`."""
    model.script(Call(tool), "ok")
    assert (await bridge.send(**options)).text == "ok"
    return model.requests[-1].body["messages"][-1]["content"]


def workers_of(bridge):
    children = psutil.Process(bridge.process.pid).children()
    return {each for each in children if "spawn_main" in str(each.as_dict(["cmdline"]))}


async def all_serve(bridge, count=2):
    """Wait until so many workers have started."""

    async def have_started():
        with suppress(httpx2.TransportError):
            text = (await bridge.http.get("/metrics")).text
            pids = [each.pid for each in workers_of(bridge) if f'pid="{each.pid}"' in text]
            return len(pids) == count
        return False

    await until(have_started, 90)


async def replace_workers(bridge):
    """Kill them all, so that only successors can answer."""
    old = workers_of(bridge)
    for worker in old:
        worker.kill()
    await until(lambda: not workers_of(bridge) & old)
    await all_serve(bridge, len(old))
