"""`agent-bridge logout`"""

from mcp.client.oauth import UserAuth

from bridge.catalog.source import Source
from bridge.cli.login import act_on
from bridge.cli.options import Config, Model
from bridge.config.connections import OAuthSettings


def logout(server: str, /, *, config: Config = None, model: Model = None) -> int:
    """Forget the login to a tool server.

    Args:
        server: Its name under mcp_servers.
    """
    return act_on(server, Source(config, model), _sign_out)


async def _sign_out(auth: UserAuth, settings: OAuthSettings) -> str:
    if not settings.needs_person:
        return "it uses its client_secret, so no login is stored."
    if await auth.delete_tokens():
        return "signed out, and the tokens are revoked."
    return "signed out. No tokens are stored here; the server revoked none."
