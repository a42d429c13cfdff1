"""An identity provider on loopback."""

import time
from contextlib import asynccontextmanager

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.hermes import serving


class Identity:
    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.url = ""

    def settings(self, **more):
        return {"jwks_uri": f"{self.url}/jwks", "issuer": self.url, "audience": "bridge", **more}

    def token(self, subject, **claims):
        usual = {"iss": self.url, "aud": "bridge", "sub": subject, "exp": time.time() + 3600}
        return jwt.encode(usual | claims, self._key, "ES256", {"kid": "one"})

    async def publish(self, request):
        public = jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        return web.json_response({"keys": [public | {"kid": "one"}]})


@asynccontextmanager
async def identity_provider():
    identity = Identity()
    async with serving([web.get("/jwks", identity.publish)]) as identity.url:
        yield identity
