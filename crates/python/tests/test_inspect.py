"""Inspect's own checks, unmodified, and an evaluation that finds the provider by its name."""

import os
import subprocess
import sys

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from provebox.inspect_ai import ProveboxEnvironment

pytestmark = pytest.mark.anyio

NEED_ANOTHER_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}
WRITE_TO_TMP = {
    "test_cwd_absolute",
    "test_read_and_write_file_including_directory_absolute",
    "test_write_binary_file_is_directory",
    "test_write_text_file_is_directory",
}


@pytest.fixture
async def sandbox_env(request, backend, workspace):
    if request.node.originalname in NEED_ANOTHER_USER:
        request.applymarker(pytest.mark.xfail(reason="it adds a user, which no sandbox may"))
    if request.node.originalname in WRITE_TO_TMP and backend != "unshare":
        request.applymarker(pytest.mark.xfail(reason="a private /tmp takes mounts"))
    policy = workspace / "policy.toml"
    policy.write_text(f"backend = '{backend}'")
    environments = await ProveboxEnvironment.sample_init("check", str(policy), {})
    yield environments["default"]
    await ProveboxEnvironment.sample_cleanup("check", str(policy), environments, False)


EVALUATION = """
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.tool import text_editor
from inspect_ai.util import sandbox

@solver
def attempt():
    async def solve(state, generate):
        script = 'cat given; pwd; mkdir -p a/b; chmod 0 a; echo x > "$0/outside"'
        result = await sandbox().exec(["sh", "-c", script, os.getcwd()])
        print(result.stdout, "[sandbox: " in result.stderr)
        if "unshare" in open("policy.toml").read():
            # Inspect installs the program behind this tool in /var/tmp.
            given = result.stdout.splitlines()[1] + "/given"
            assert "a file" in await text_editor()(command="view", path=given)
        return state
    return solve

import os
sample = Sample(input="", files={"given": "a file\\n"})
task = Task([sample], solver=attempt(), sandbox=("provebox", "policy.toml"))
assert eval(task, model="mockllm/model", display="none")[0].status == "success"
"""


def test_an_evaluation_is_confined_and_leaves_no_directory(backend, workspace):
    (workspace / "policy.toml").write_text(f"backend = '{backend}'\nfiles.read = '{workspace}'")
    ended = subprocess.run(
        [sys.executable, "-c", EVALUATION],
        cwd=workspace,
        env={**os.environ, "HOME": str(workspace.parent)},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    given, directory, is_explained = ended.stdout.splitlines()
    assert (given, is_explained) == ("a file", " True")
    assert not os.path.exists(directory) and not (workspace / "outside").exists()
