import subprocess
import sys


def test_a_bridge_without_servers_or_remote_agents_imports_neither_client():
    script = "import sys, bridge.tools, bridge.agents; print({'mcp', 'aiohttp'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
