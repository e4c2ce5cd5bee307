"""LangChain's own suite for a sandbox of deepagents, unmodified."""

import os
import tempfile
from importlib.metadata import version

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

import provebox
from provebox.deepagents import ProveboxSandbox

pytestmark = pytest.mark.anyio

# The suite was written for deepagents 0.6. From 0.7 on, the base class that we inherit `glob` and
# `write` from contradicts it on purpose, so `cargo xtask python` runs it under both.
OUTDATED = {
    "test_glob": "glob gives absolute paths",
    "test_glob_basic_pattern": "glob gives absolute paths",
    "test_glob_hidden_files_explicitly": "glob gives absolute paths",
    "test_glob_with_character_class": "glob gives absolute paths",
    "test_glob_with_question_mark": "glob gives absolute paths",
    "test_glob_with_directories": "glob gives no directories",
    "test_write_existing_file_fails": "write replaces a file",
}


@pytest.fixture(scope="module")
def place(backend):
    """A sandbox in which `python` is found, and the directory for the suite's files."""
    with tempfile.TemporaryDirectory(prefix="provebox-test-", dir="/var/tmp") as directory:
        os.symlink("/usr/bin/python3", f"{directory}/python")
        env = {"PATH": f"/usr/bin:/bin:{directory}"}
        with provebox.Sandbox(backend=backend, workspace=directory, env=env).session() as session:
            # The suite lets its root be moved, and only mounts give a private /tmp.
            yield ProveboxSandbox(session), "/tmp" if backend == "unshare" else directory


@pytest.mark.filterwarnings("ignore:Class-scoped fixture")
class TestConformance(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, request, place):
        sandbox, request.cls.root = place
        return sandbox

    @pytest.fixture(autouse=True)
    def mark_the_outdated(self, request, sandbox):
        reason = OUTDATED.get(request.node.originalname)
        if reason and not version("deepagents").startswith("0.6."):
            request.applymarker(pytest.mark.xfail(reason=f"in deepagents 0.7, {reason}"))

    @property
    def sandbox_root_dir(self):
        return f"{self.root}/test_sandbox_ops/"


def test_a_command_is_confined_and_the_model_is_told_why(box, workspace):
    with box.session() as session:
        sandbox = ProveboxSandbox(session)
        response = sandbox.execute("echo x > inside; echo x > ../outside")
        (upload,) = sandbox.upload_files([(str(workspace.parent / "outside"), b"x")])
    assert response.exit_code != 0 and "[sandbox: write denied" in response.output
    assert upload.error is not None
    assert (workspace / "inside").exists() and not (workspace.parent / "outside").exists()
