"""Stands in for your identity provider. It prints a token for each customer, and serves its key."""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

CUSTOMERS = {"ann": "acme", "bob": "acme", "gus": "globex"}
KEY = ec.generate_private_key(ec.SECP256R1())


class PublishesKey(BaseHTTPRequestHandler):
    def do_GET(self):
        public = jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"keys": [public]}).encode())


server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8081), PublishesKey)
issuer = f"http://127.0.0.1:{server.server_port}"
print(f"ISSUER={issuer}")
for user, shop in CUSTOMERS.items():
    claims = {"iss": issuer, "aud": "support", "exp": time.time() + 86400}
    claims |= {"sub": user, "org_id": shop, "name": user.title()}
    print(f"{user.upper()}={jwt.encode(claims, KEY, 'ES256')}", flush=True)
server.serve_forever()
