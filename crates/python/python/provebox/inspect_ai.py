"""A sandbox provider for Inspect. Each sample gets a session, in a new directory.

Task(dataset=..., solver=..., sandbox="provebox")
Task(dataset=..., solver=..., sandbox=("provebox", "policy.toml"))
"""

from __future__ import annotations

import asyncio
import errno
import os
import pwd
import shutil
import tempfile
from typing import Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from . import aio
from ._adapters import is_fault, with_notes


@sandboxenv(name="provebox")
class ProveboxEnvironment(SandboxEnvironment):
    """One sample's session. Its commands run as the user who runs Inspect, and as no other."""

    def __init__(self, sandbox: aio.Sandbox, session: aio.Session, directory: str) -> None:
        super().__init__()
        self._sandbox, self._session, self._directory = sandbox, session, directory

    @classmethod
    def config_files(cls) -> list[str]:
        return ["provebox.toml"]

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if not isinstance(config, str | None):
            raise TypeError("the configuration of provebox is the path of a policy file")
        directory = tempfile.mkdtemp(prefix="provebox-sample-")
        try:
            sandbox = aio.Sandbox(config, workspace=directory)
            return {"default": cls(sandbox, await sandbox.session(), directory)}
        except BaseException:
            shutil.rmtree(directory)
            raise

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._remove()

    async def _remove(self) -> None:
        await self._session.__aexit__()
        # The sample may have locked a directory. Outside, a link could turn this on another file.
        await self._sandbox.run(["chmod", "-R", "u+rwX", self._directory])
        await asyncio.to_thread(shutil.rmtree, self._directory, ignore_errors=True)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _check_user(user)
        most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        outcome = await self._session.run(
            cmd, text=True, input=input, cwd=cwd, env=env, timeout=timeout, max_output=most
        )
        if outcome.status == "timeout":
            output = outcome.stdout + outcome.stderr
            raise SandboxTimeoutError(str(outcome), truncated_output=output, reason="command")
        if outcome.status == "limit" and outcome.truncated and not self._session.closed:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, outcome.stdout + outcome.stderr)
        if not outcome.started and outcome.exit_status == 126:
            raise PermissionError(str(outcome))
        if is_fault(outcome) and self._session.closed:
            raise SandboxUnavailableError(str(outcome))
        stderr = with_notes(outcome.stderr, outcome)
        return ExecResult(outcome.success, outcome.exit_status, outcome.stdout, stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        _check_user(user)
        await self._session.write(file, contents, parents=True)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...
    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...
    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        _check_user(user)
        try:
            most = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
            content = await self._session.read(file, max_size=most)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR
            raise OutputLimitExceededError(limit, None) from error
        return content.decode() if text else content


def _check_user(user: str | None) -> None:
    try:
        is_ours = user in (None, str(os.geteuid())) or user == pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        is_ours = False
    if not is_ours:
        raise SandboxUserUnsupportedError(f"provebox runs commands as you, and never as {user!r}")
