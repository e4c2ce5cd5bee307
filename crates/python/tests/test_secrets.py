"""Secrets and rules on requests, from Python and through the MCP server."""

import http.server
import os
import pickle
import signal
import ssl
import subprocess
import threading

import pytest
from mcp import Client, StdioServerParameters

from provebox import PolicyError, Sandbox

VALUE = "tok_0123456789abcdef"


@pytest.fixture
def site(workspace, monkeypatch):
    """An HTTPS server that the caller trusts. It echoes the token, and keeps each in `seen`."""
    key, certificate = workspace.parent / "key", workspace.parent / "certificate"
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
        "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    )
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers["X-Api-Key"])
            self.send_response(200)
            self.send_header("Content-Length", str(len(server.seen[-1])))
            self.end_headers()
            self.wfile.write(server.seen[-1].encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.host = [], f"localhost:{server.server_port}"
        server.curl = f'curl -fsS -m 60 -H "X-Api-Key: $TOKEN" https://{server.host}'
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_function_renews_the_value_during_a_session(backend, workspace, site):
    values = [VALUE]
    secrets = {"TOKEN": {"hosts": site.host, "value": lambda: values[-1]}}
    with Sandbox(backend=backend, workspace=workspace, secrets=secrets).session() as session:
        placeholder = session.run("printf %s $TOKEN", shell=True).stdout
        assert session.run(site.curl, shell=True).stdout == placeholder != VALUE.encode()
        values.append(VALUE.upper())
        assert session.run(site.curl, shell=True).stdout == placeholder
        values.append(5)
        assert "returned int" in session.run(site.curl, shell=True).denials[0].hint
        values.clear()
        assert "raised IndexError" in session.run(site.curl, shell=True).denials[0].hint
    assert site.seen == [VALUE, VALUE.upper()]


def test_a_value_is_in_no_pickle_and_a_variable_survives_one(backend, workspace, site, monkeypatch):
    keys = {"backend": backend, "workspace": workspace, "allow_http": f"GET {site.host}/"}
    box = Sandbox(secrets={"TOKEN": {"hosts": [site.host], "value": VALUE}}, **keys)
    outcome = box.run(f"{site.curl} && {site.curl}/closed", shell=True)
    assert outcome.denials[0].remedy.value == f"GET {site.host}/closed" and site.seen == [VALUE]
    assert VALUE.encode() not in pickle.dumps([box, outcome, str(box.explain()), repr(box.policy)])
    assert "give it again" in pickle.loads(pickle.dumps(box)).run(["true"]).reason

    monkeypatch.setenv("TOKEN", VALUE)
    copy = pickle.loads(pickle.dumps(Sandbox(secrets=f"TOKEN@{site.host}", **keys)))
    assert copy.run(site.curl, shell=True).success and site.seen == [VALUE] * 2


@pytest.mark.parametrize(
    "secrets, kind",
    [
        ("TOKEN", PolicyError),
        ({"TOKEN": VALUE}, TypeError),
        ({"TOKEN": {"host": "a.test"}}, TypeError),
        ({"TOKEN": {"hosts": "a.test", "value": 5}}, TypeError),
        ({"TOKEN": {"hosts": "a.test", "value": VALUE, "env": "A"}}, PolicyError),
    ],
)
def test_a_wrong_secret_is_named_and_not_quoted(secrets, kind):
    with pytest.raises(kind, match="secrets") as raised:
        Sandbox(secrets=secrets)
    assert VALUE not in str(raised.value)


@pytest.mark.anyio
async def test_a_model_can_use_a_secret_and_not_read_it(binary, backend, workspace, site):
    options = ["--secret", f"TOKEN@{site.host}", "--allow-http", f"GET {site.host}/"]
    passed = {name: os.environ[name] for name in ("PROVEBOX_STATE_DIR", "SSL_CERT_FILE")}
    server = StdioServerParameters(
        command=binary,
        args=["mcp", "--backend", backend, *options],
        env={"TOKEN": VALUE, "PATH": os.defpath, **passed},
        cwd=workspace,
    )
    async with Client(server, read_timeout_seconds=60) as client:
        command = f"env; cat /proc/*/environ; {site.curl}; {site.curl}/closed"
        reply = (await client.call_tool("run", {"command": command})).content[0].text
    assert site.seen == [VALUE] and VALUE not in reply and "--allow-http" in reply


def test_the_first_call_is_on_the_callers_thread_and_ctrl_c_gets_through(backend, workspace):
    threads = []

    def interrupted():
        threads.append(threading.get_ident())
        raise KeyboardInterrupt

    secrets = {"TOKEN": {"hosts": "a.test", "value": interrupted}}
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Sandbox(backend=backend, workspace=workspace, secrets=secrets).run(["touch", "ran"])
    finally:
        signal.signal(signal.SIGINT, before)
    assert threads == [threading.get_ident()] and not (workspace / "ran").exists()
