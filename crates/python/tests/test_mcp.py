"""`provebox mcp`, through the official MCP client."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

pytestmark = pytest.mark.anyio

Connect = Callable[..., Client]

# This only keeps a broken server from hanging the tests. It is shorter than their sleeps.
PATIENCE = 60


@pytest.fixture
def connect(binary: str, backend: str, workspace: Path) -> Connect:
    """Makes a client, which starts a server with the given options when it is entered."""

    def client(*options: str, mode: str = "auto") -> Client:
        server = StdioServerParameters(
            command=binary,
            args=["mcp", "--backend", backend, *options],
            env={"PROVEBOX_STATE_DIR": os.environ["PROVEBOX_STATE_DIR"], "PATH": os.defpath},
            cwd=workspace,
        )
        return Client(server, mode=mode, read_timeout_seconds=PATIENCE)

    return client


class Tree:
    """A FIFO that the processes of `SCRIPT` hold open, which shows whether any is left."""

    SCRIPT = "exec 9>tree.fifo; sleep 300 >/dev/null 2>&1 & : >tree.ready"

    def __init__(self, workspace: Path) -> None:
        os.mkfifo(workspace / "tree.fifo")
        self.fifo = os.open(workspace / "tree.fifo", os.O_RDONLY | os.O_NONBLOCK)
        self.ready = workspace / "tree.ready"

    def is_gone(self) -> bool:
        try:
            return os.read(self.fifo, 1) == b"" and self.ready.exists()
        except BlockingIOError:
            return False


@pytest.fixture
def tree(workspace: Path, backend: str) -> Iterator[Tree]:
    if backend == "docker" and sys.platform != "linux":
        pytest.skip("a FIFO does not lead out of a virtual machine")
    tree = Tree(workspace)
    yield tree
    os.close(tree.fifo)


async def call(client: Client, tool: str, *, fails: bool = False, **arguments: object) -> str:
    """The text of the reply, given that the call must have failed or succeeded."""
    result = await client.call_tool(tool, arguments)
    (block,) = result.content
    assert result.is_error == fails, block.text
    return block.text


async def eventually(condition: Callable[[], bool]) -> None:
    with anyio.fail_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.01)


# The newest protocol has no handshake, and "legacy" is the one that has.
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_server_describes_itself_and_runs_a_command(
    connect: Connect, workspace: Path, mode: str
) -> None:
    async with connect("--allow-host", "example.com", mode=mode) as client:
        assert client.server_info.name == "provebox"
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {name: tool.input_schema["required"] for name, tool in tools.items()} == {
            "run": ["command"],
            "read_file": ["path"],
            "write_file": ["path", "content"],
            "list_files": [],
            "diff": [],
        }
        for text in [client.instructions, tools["run"].description]:
            assert str(workspace.resolve()) in text and "example.com" in text
        reply = await call(client, "run", command="cat; echo hello")
        assert reply == "status: ok (exit code 0)\nstdout:\nhello"


async def test_commands_and_file_tools_see_the_same_files(
    connect: Connect, workspace: Path
) -> None:
    async with connect() as client:
        await call(client, "write_file", path="a/b/note", content="héllo\n")
        assert (workspace / "a/b/note").read_bytes() == "héllo\n".encode()
        assert await call(client, "list_files", path="a/b") == "note (7 bytes)\n"
        reply = await call(client, "run", command='cp note "$TMPDIR"; echo "$TMPDIR"', cwd="a/b")
        temp = reply.splitlines()[-1]
        assert await call(client, "read_file", path=f"{temp}/note") == "héllo\n"


async def test_a_denial_names_the_option_that_lifts_it(connect: Connect, workspace: Path) -> None:
    outside = workspace.resolve().parent / "outside"
    outside.mkdir()
    command = f"echo text >{outside}/file"
    async with connect("--read", str(outside)) as client:
        reply = await call(client, "run", command=command, fails=True)
        assert reply.startswith("status: blocked") and f"--write {outside}" in reply
        reply = await call(client, "run", command=command, write=str(outside), fails=True)
        assert "unknown argument `write`" in reply
    assert not (outside / "file").exists()
    async with connect("--write", str(outside)) as client:
        await call(client, "run", command=command)
    assert (outside / "file").read_text() == "text\n"


async def test_long_output_keeps_its_head_and_tail(connect: Connect) -> None:
    async with connect("--keep-output", "1K") as client:
        reply = await call(client, "run", command="seq 100000")
    assert "stdout:\n1\n2\n" in reply and reply.endswith("\n99999\n100000")
    assert "bytes left out" in reply and len(reply) < 1200


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_cancelling_a_call_ends_its_command(connect: Connect, tree: Tree, mode: str) -> None:
    async with connect(mode=mode) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "run", {"command": f"{Tree.SCRIPT}; sleep 300"})
            await eventually(tree.ready.exists)
            assert not tree.is_gone()
            group.cancel_scope.cancel()
        await eventually(tree.is_gone)
        assert await call(client, "run", command="true") == "status: ok (exit code 0)"


async def test_background_processes_last_until_the_client_leaves(
    connect: Connect, tree: Tree
) -> None:
    async with connect() as client:
        await call(client, "run", command=Tree.SCRIPT)
        await call(client, "run", command="true")
        assert not tree.is_gone()
    await eventually(tree.is_gone)
