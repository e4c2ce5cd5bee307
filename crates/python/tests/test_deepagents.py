"""LangChain's own suite for a sandbox of deepagents, unmodified."""

import tempfile

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

import provebox
from provebox.deepagents import ProveboxSandbox

pytestmark = pytest.mark.anyio


class TestConformance(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, request, backend):
        with tempfile.TemporaryDirectory(prefix="provebox-test-", dir="/var/tmp") as directory:
            # The suite lets its root be moved, and only mounts give a private /tmp.
            request.cls.root = "/tmp" if backend == "unshare" else directory
            with provebox.Sandbox(backend=backend, workspace=directory).session() as session:
                yield ProveboxSandbox(session)

    @pytest.fixture(autouse=True, scope="class")
    def root_is_known(self, sandbox):
        pass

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
