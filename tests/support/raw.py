"""HTTP as bytes, for callers that no client library would be."""

import json


def on_the_wire(path, headers, body):
    data = json.dumps(body)
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{lines}Content-Length: {len(data)}\r\n\r\n{data}".encode()
