"""A sandbox backend for LangChain's deepagents.

with provebox.Sandbox(workspace=".", timeout=600).session() as session:
    agent = create_deep_agent(model, backend=ProveboxSandbox(session))
"""

from __future__ import annotations

import os
import uuid

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from . import STDOUT, Session
from ._adapters import with_notes

_ERRORS: dict[type[OSError], str] = {
    FileNotFoundError: "file_not_found",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
    PermissionError: "permission_denied",
}


class ProveboxSandbox(BaseSandbox):
    """Runs an agent's commands in `session`, and keeps `keep_output` bytes of what each prints."""

    def __init__(self, session: Session, *, keep_output: int | str = "4M") -> None:
        if not isinstance(session, Session):
            raise TypeError("session: expected a provebox.Session")
        self._session, self._keep_output = session, keep_output
        self._id = f"provebox-{uuid.uuid4().hex}"

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        outcome = self._session.run(
            command,
            shell=True,
            text=True,
            stderr=STDOUT,
            timeout=timeout or None,
            keep_output=self._keep_output,
        )
        output = with_notes(outcome.stdout, outcome)
        return ExecuteResponse(output, outcome.exit_status, outcome.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        responses = []
        for path, content in files:
            try:
                self._session.write(_absolute(path), content, parents=True)
                responses.append(FileUploadResponse(path))
            except (OSError, ValueError) as error:
                responses.append(FileUploadResponse(path, error=_name(error)))
        return responses

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        responses = []
        for path in paths:
            try:
                responses.append(FileDownloadResponse(path, self._session.read(_absolute(path))))
            except (OSError, ValueError) as error:
                responses.append(FileDownloadResponse(path, error=_name(error)))
        return responses


def _absolute(path: str) -> str:
    if not os.path.isabs(path):
        raise ValueError("the framework's paths are absolute")
    return path


def _name(error: OSError | ValueError) -> str:
    return _ERRORS.get(type(error), str(error)) if isinstance(error, OSError) else "invalid_path"
