"""A provider behind a private authority or a proxy works as it does with its SDK alone."""

import asyncio
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bridge import BridgeError


@pytest.fixture
def certificate(tmp_path):
    """Its own authority, for `localhost` and `models.invalid`. The file holds its key too."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=A private authority")
    hosts = x509.SubjectAlternativeName(map(x509.DNSName, ["localhost", "models.invalid"]))
    signed = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        .add_extension(hosts, critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (path := tmp_path / "authority.pem").write_bytes(signed.public_bytes(pem) + private)
    return path


async def join(reader, writer, port):
    async def copy(source, target):
        with suppress(OSError):
            while data := await source.read(65536):
                target.write(data)
        target.transport.abort()

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


@pytest.fixture
async def listen():
    servers, tasks = [], []

    async def listen(handle, **options):
        def accept(*streams):
            tasks.append((asyncio.create_task(handle(*streams)), streams[1]))

        servers.append(await asyncio.start_server(accept, "127.0.0.1", 0, **options))
        return servers[-1].sockets[0].getsockname()[1]

    yield listen
    for server in servers:
        server.close()
    for _, writer in tasks:
        writer.transport.abort()
    await asyncio.gather(*(task for task, _ in tasks))


@pytest.fixture
async def tls_port(model, certificate, listen):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)
    return await listen(lambda *streams: join(*streams, model.port), ssl=context)


async def test_a_private_authority_is_trusted_once_it_is_named(
    open_lab, api, tls_port, certificate, monkeypatch
):
    url = f"https://localhost:{tls_port}/v1"
    with pytest.raises(BridgeError, match="SSL_CERT_FILE"):
        await open_lab(api, base_url=url, max_retries=0).ask()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert (await open_lab(api, base_url=url).ask()).message.text == "ok"


@pytest.mark.filterwarnings("ignore:.*(BasicAuth|proxy_auth):DeprecationWarning")  # in the SDKs
async def test_https_goes_through_a_proxy_that_wants_a_password(
    open_lab, api, tls_port, certificate, listen, monkeypatch
):
    asked = []

    async def tunnel(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await join(reader, writer, tls_port)

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("https_proxy", f"http://ada:word@127.0.0.1:{await listen(tunnel)}")

    answer = await open_lab(api, base_url="https://models.invalid/v1").ask()

    assert answer.message.text == "ok"
    assert asked[0].startswith(b"CONNECT models.invalid:443") and b"Basic YWRhOndvcmQ=" in asked[0]
