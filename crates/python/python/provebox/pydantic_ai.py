"""A workspace for Pydantic AI.

workspace = ProveboxWorkspace(provebox.aio.Sandbox(workspace="."))
result = await agent.run("Make the tests pass.", workspace=workspace)
await workspace.destroy()
"""

from __future__ import annotations

import asyncio
import errno
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from . import Error, Metadata, aio
from ._adapters import is_fault, with_notes

MAX_OUTPUT = 10 << 20
"""The most bytes that a command may print on one stream."""

# Whoever holds a reference decides when its session ends.
_SESSIONS: dict[tuple[str, str], aio.Session] = {}


class ProveboxWorkspace:
    """A session, opened by the first operation, or with `ref` one that this process has open."""

    def __init__(
        self, sandbox: aio.Sandbox | None = None, *, ref: WorkspaceRef | None = None
    ) -> None:
        if not isinstance(sandbox, aio.Sandbox | None):
            raise TypeError("sandbox: expected a provebox.aio.Sandbox")
        self._sandbox, self._ref, self._turn = sandbox or aio.Sandbox(), ref, asyncio.Lock()

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def destroy(self) -> None:
        """Ends the session, for every workspace that has its reference. The files stay."""
        if self._ref and (session := _SESSIONS.pop((self._ref.provider, self._ref.id), None)):
            await session.__aexit__()

    async def working_dir(self) -> str:
        return str((await self._session()).cwd)

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("command: give a list of words, or with shell=True one string")
        session = await self._session()
        outcome = await session.run(
            command, text=True, shell=shell, env=env, timeout=timeout, max_output=MAX_OUTPUT
        )
        stdout, stderr = outcome.stdout, with_notes(outcome.stderr, outcome)
        if outcome.status == "timeout":
            raise WorkspaceTimeoutError(str(outcome), stdout=stdout, stderr=outcome.stderr)
        if session.closed and (is_fault(outcome) or outcome.status == "limit"):
            raise WorkspaceUnavailableError(str(outcome))
        if outcome.truncated:
            message = outcome.reason or "the policy keeps only the head and tail of the output"
            raise WorkspaceOutputLimitError(message, limit=MAX_OUTPUT, stdout=stdout, stderr=stderr)
        return CommandResult(exit_code=outcome.exit_status, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        return await (await self._session()).read(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        await (await self._session()).write(path, data, parents=True)

    async def stat(self, path: str) -> FileEntry:
        return _entry(path, await (await self._session()).stat(path))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        entries = []
        for found in await (await self._session()).list(path):
            entry = _entry(os.path.join(path, found.name), found)
            is_followed = found.kind == "symlink" and await self.exists(entry.path)
            entries.append(await self.stat(entry.path) if is_followed else entry)
        return entries

    async def make_dir(self, path: str) -> None:
        await (await self._session()).create_dir(path, parents=True)

    async def remove(self, path: str) -> None:
        session, (parent, name) = await self._session(), os.path.split(path.rstrip("/"))
        if session.cwd.is_relative_to(os.path.normpath(Path(await self.realpath(parent), name))):
            raise ValueError(f"{path} is the working directory, or holds it")
        try:
            await session.remove(path)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
            if not (outcome := await session.run(["rm", "-rf", "--", path], text=True)).success:
                raise PermissionError(errno.EACCES, outcome.stderr.strip(), path) from None

    async def realpath(self, path: str) -> str:
        session = await self._session()
        whole, rest, links = Path("/"), list(reversed(Path("/", path).parts[1:])), 0
        while rest:
            whole = Path(os.path.normpath(whole / rest.pop()))
            link = await session.run(["readlink", "-n", whole])
            if link.success:
                if (links := links + 1) > 40:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                whole = whole.parent
                rest += reversed(Path(os.fsdecode(link.stdout)).parts)
            elif link.status != "nonzero":
                raise WorkspaceUnavailableError(str(link))
        return str(whole)

    async def exists(self, path: str) -> bool:
        try:
            return bool(await self.stat(path))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return False
            raise

    async def _session(self) -> aio.Session:
        async with self._turn:
            if self._ref is None:
                try:
                    opened = await self._sandbox.session()
                except Error as error:
                    raise WorkspaceUnavailableError(str(error)) from error
                self._ref = WorkspaceRef(provider="provebox", id=uuid.uuid4().hex)
                _SESSIONS[self._ref.provider, self._ref.id] = opened
        session = _SESSIONS.get((self._ref.provider, self._ref.id))
        if session is None or session.closed:
            raise WorkspaceUnavailableError("its session has ended, or is another process's")
        return session


def _entry(path: str, found: Metadata) -> FileEntry:
    name, size = os.path.basename(path), found.size if found.kind == "file" else None
    return FileEntry(name=name, path=path, is_dir=found.kind == "directory", size=size)
