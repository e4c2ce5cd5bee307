"""The tests run against the installed package: see `cargo xtask python`."""

import fcntl
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

import provebox

# The frameworks report nothing to anybody.
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", DO_NOT_TRACK="1")
# The system's tools, and no version manager's.
os.environ["PATH"] = "/usr/bin:/bin"

BACKENDS = ["seatbelt"] if sys.platform == "darwin" else ["unshare", "landlock"]


@pytest.fixture(scope="session", autouse=True)
def state_dir():
    with tempfile.TemporaryDirectory(prefix="provebox-test-", dir="/var/tmp") as directory:
        os.environ["PROVEBOX_STATE_DIR"] = directory
        yield


@pytest.fixture(scope="session", params=BACKENDS)
def available(request, state_dir):
    """The name of each backend that works here."""
    try:
        return provebox.Sandbox(backend=request.param, profile="read-only").check()
    except provebox.RefusedError as refusal:
        if request.param in os.environ.get("PROVEBOX_EXPECT", "").split(","):
            raise
        pytest.skip(str(refusal))


@pytest.fixture(scope="session")
def backend(available):
    """The same. Pydantic AI's suite has a fixture of this name too."""
    return available


@pytest.fixture(scope="session")
def binary():
    """The one that the wheel has installed."""
    return str(Path(sys.executable).with_name("provebox"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def workspace():
    """A new directory. Its parent is the test's too. No sandbox shares /tmp with the host."""
    root = Path(tempfile.mkdtemp(prefix="provebox-test-", dir="/var/tmp")).resolve()
    (root / "ws").mkdir()
    yield root / "ws"
    shutil.rmtree(root)


@pytest.fixture
def box(backend, workspace):
    return provebox.Sandbox(backend=backend, workspace=workspace, read=workspace.parent)


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, "it did not come about"
            time.sleep(0.01)

    return wait


class Tree:
    """A command whose processes all hold a lock, so that their end shows from outside."""

    script = "exec 9>lock; flock 9; setsid sleep 900 & : >up; sleep 900"

    def __init__(self, workspace):
        self.workspace = workspace

    def is_up(self):
        return (self.workspace / "up").exists()

    def is_gone(self):
        with open(self.workspace / "lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return self.is_up()


@pytest.fixture
def tree(workspace):
    return Tree(workspace)
