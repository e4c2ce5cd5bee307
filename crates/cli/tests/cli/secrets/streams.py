"""A gRPC and a WebSocket server that echo their token, or with two ports their clients."""

import concurrent.futures
import os
import queue
import ssl
import sys
import threading
from pathlib import Path

import grpc
from websockets.sync.client import connect
from websockets.sync.server import serve


def talk(requests, context):
    given = dict(context.invocation_metadata())["authorization"]
    if given != "Bearer " + Path("token").read_text().strip():
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "who is this?")
    context.set_trailing_metadata([("seen", given)])
    for request in requests:
        yield given.encode() + request


def chat(socket):
    given = socket.request.headers["Authorization"]
    if given == "Bearer " + Path("token").read_text().strip():
        for message in socket:
            socket.send([given[:20], given[20:] + message])


def servers():
    key, chain = Path("site.key").read_bytes(), Path("site.pem").read_bytes()
    methods = {"Talk": grpc.stream_stream_rpc_method_handler(talk)}
    handlers = [grpc.method_handlers_generic_handler("Echo", methods)]
    rpc = grpc.server(concurrent.futures.ThreadPoolExecutor(), handlers)
    port = rpc.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key, chain)]))
    rpc.start()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("site.pem", "site.key")
    sockets = serve(chat, "127.0.0.1", 0, ssl=context)
    threading.Thread(target=sockets.serve_forever, daemon=True).start()
    print(port, sockets.socket.getsockname()[1], flush=True)
    sys.stdin.read()


def clients(rpc, socket):
    given, requests = "Bearer " + os.environ["TOKEN"], queue.Queue()
    method = grpc.secure_channel(rpc, grpc.ssl_channel_credentials()).stream_stream("/Echo/Talk")
    call = method(iter(requests.get, None), metadata=[("authorization", given)], timeout=60)
    # Each answer must come before the next request, also if it ends like the start of a token.
    for request in b" tok_0", b"!":
        requests.put(request)
        assert next(call) == given.encode() + request
    requests.put(None)
    assert not list(call) and dict(call.trailing_metadata())["seen"] == given
    refused = method(iter([]), metadata=[("authorization", "none")], timeout=60)
    assert refused.code() == grpc.StatusCode.UNAUTHENTICATED
    with connect(f"wss://{socket}/", additional_headers={"Authorization": given}) as chatting:
        for message in " tok_0", "!" * 100_000:
            chatting.send(message)
            assert chatting.recv(60) == given + message
    print("talked")


if sys.argv[1:]:
    clients(*sys.argv[1:])
else:
    servers()
