"""Sessions, and the callback for hosts, with and without asyncio."""

import asyncio
import errno
import http.server
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import provebox
from provebox import PIPE, Sandbox, aio


def test_commands_share_files_and_processes_until_the_block_ends(box, tree, eventually):
    with box.session() as session:
        session.run(f'echo kept > "$TMPDIR/note"; ({tree.script}) &', shell=True, check=True)
        eventually(tree.is_up)
        assert session.run('cat "$TMPDIR/note"', shell=True).stdout == b"kept\n"
        with ThreadPoolExecutor(8) as pool:
            echoes = pool.map(lambda n: session.run(["echo", str(n)]).stdout, range(64))
            assert [int(echo) for echo in echoes] == list(range(64))
        assert not tree.is_gone() and not session.closed
    assert tree.is_gone() and session.closed
    assert "stopped" in session.run(["true"]).reason


def test_files(box, workspace):
    with box.session() as session:
        session.write("a/b/é", "téxt", parents=True)
        session.create_dir("a/b", parents=True)
        session.rename("a/b/é", b"a/\xff")
        assert session.read(workspace / os.fsdecode(b"a/\xff")) == "téxt".encode()
        entries = [(entry.name, entry.kind) for entry in session.list("a")]
        assert entries == [("b", "directory"), ("\udcff", "file")]
        assert session.stat("a").modified == pytest.approx((workspace / "a").stat().st_mtime)
        session.remove("a/b")
        with pytest.raises(FileNotFoundError) as raised:
            session.write("a/b/c", "")
        assert raised.value.filename == "a/b/c"
        with pytest.raises(FileExistsError):
            session.create_dir(b"a/\xff", parents=True)
        with pytest.raises(OSError) as raised:
            session.read(b"a/\xff", max_size=2)
        assert raised.value.errno == errno.EFBIG
        with pytest.raises(OSError):
            session.write("../outside", "")
        with pytest.raises(TypeError, match="content"):
            session.write("a/c", 3)
    assert os.listdir(workspace.parent) == ["ws"]


def test_a_session_that_is_collected_ends(box, tree, eventually):
    session = box.session()
    session.run(f"({tree.script}) &", shell=True)
    eventually(tree.is_up)
    del session
    assert tree.is_gone()


@pytest.mark.anyio
async def test_asyncio_runs_streams_and_uses_files(box):
    box = aio.Sandbox(box.policy)
    assert (await box.run(["echo", "one"], text=True)).stdout == "one\n"
    assert await box.check() == (await box.explain())["backend"]
    async with box.session() as session:
        script = ": >$0; until [ -e $((($0 + 1) % 8)) ]; do sleep 0.01; done"
        ring = (session.run(["sh", "-c", script, str(n)], check=True) for n in range(8))
        await asyncio.gather(*ring)
        await session.write("note", b"text")
        assert await session.read("note") == b"text" and len(await session.list()) == 9
        async with session.spawn(["cat"], stdin=PIPE) as process:
            process.stdin.write(b"line\n")
            await process.stdin.drain()
            assert await process.stdout.readline() == b"line\n"
        assert (await process.wait()).success
    assert session.closed


@pytest.mark.anyio
@pytest.mark.parametrize("in_session", [False, True])
async def test_cancelling_a_task_ends_its_command(box, tree, in_session):
    box = aio.Sandbox(box.policy)
    async with box.session() as session:
        task = asyncio.ensure_future((session if in_session else box).run(tree.script, shell=True))
        while not tree.is_up():
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert tree.is_gone()
        assert (await session.run(["true"])).success


@pytest.fixture
def site():
    """A server of the test's own, the command that asks it, and the requests that it got."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        yield server.server_port, ["curl", "-fsS", "--noproxy", "", url], requests
        server.shutdown()


@pytest.mark.parametrize("answer", [True, False, "yes", KeyError()])
def test_only_true_allows_an_unlisted_host(box, site, answer, monkeypatch):
    (port, fetch, requests), asked, reported = site, [], []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)

    def decide(*question):
        asked.append(question)
        if isinstance(answer, Exception):
            raise answer
        return answer

    outcome = Sandbox(box.policy, on_unlisted_host=decide).run(fetch)
    assert asked == [("127.0.0.1", port)]
    assert (outcome.success, len(requests)) == (answer is True, answer is True)
    assert len(reported) == (not isinstance(answer, bool))


@pytest.mark.anyio
async def test_the_callback_may_be_a_coroutine(box, site):
    (_, fetch, requests), answers, loop = site, [True, False], asyncio.get_running_loop()

    async def decide(host, port):
        return asyncio.get_running_loop() is loop and answers.pop()

    box = provebox.aio.Sandbox(box.policy, on_unlisted_host=decide)
    assert ((await box.run(fetch)).status, requests) == ("blocked", [])
    assert ((await box.run(fetch)).status, requests) == ("ok", ["/"])
