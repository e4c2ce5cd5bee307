"""What comes back, as plain data that pickles."""

from __future__ import annotations

import json
import os
from binascii import a2b_base64
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from ._errors import CommandError, UndoError

if TYPE_CHECKING:
    from ._native import Ended
    from ._options import Word

Output = TypeVar("Output", bytes, str)
Status = Literal["ok", "nonzero", "blocked", "timeout", "cancelled", "limit", "refused", "error"]


@dataclass(frozen=True)
class Remedy:
    """The command-line option that would allow what was denied, and its value."""

    option: str
    value: str


@dataclass(frozen=True)
class Denial:
    """Something that the sandbox kept the command from doing."""

    kind: str
    target: str
    source: str
    hint: str
    remedy: Remedy | None

    def __str__(self) -> str:
        return f"{self.kind} denied: {self.target} ({self.hint})"


@dataclass(frozen=True)
class Gap:
    """A guarantee that was wanted but not required, and did not hold in full."""

    control: str
    detail: str


@dataclass(frozen=True)
class Usage:
    """What the command and all its descendants used."""

    wall_ms: float
    cpu_ms: float | None
    peak_memory_bytes: int | None


@dataclass(frozen=True)
class Change:
    """A path that a command changed, from the workspace."""

    path: str
    change: Literal["added", "modified", "removed"]


@dataclass(frozen=True)
class Remark:
    """A path that a checkpoint or an undo passed over, and why."""

    path: str
    reason: str


@dataclass(frozen=True)
class Checkpoint:
    """A record of the workspace around one command. `changes` is `None` if it has no end."""

    id: str
    time: str
    command: str
    changes: int | None


@dataclass(frozen=True)
class Undo:
    """What an undo did. `checkpoint` holds the workspace as it was just before."""

    checkpoint: str | None
    restored: int
    conflicts: tuple[Remark, ...]
    failures: tuple[Remark, ...]
    remarks: tuple[Remark, ...]


@dataclass(frozen=True, repr=False)
class Outcome(Generic[Output]):
    """How a command ended, even one that never started. The attributes are those of `--json`.

    >>> outcome = Sandbox().run("echo out; exit 3", shell=True)
    >>> outcome.status, outcome.returncode, outcome.stdout
    ('nonzero', 3, b'out\\n')
    """

    args: tuple[Word, ...]
    status: Status
    started: bool
    exit_code: int | None
    signal: int | None
    limit: (
        Literal["memory", "cpu-time", "total-cpu-time", "processes", "file-size", "output"] | None
    )
    reason: str | None
    backend: str | None
    stdout: Output
    stderr: Output
    truncated: bool
    ended_processes: int
    denials: tuple[Denial, ...]
    enforced: tuple[str, ...]
    waived: tuple[str, ...]
    gaps: tuple[Gap, ...]
    usage: Usage
    checkpoint: str | None
    changes: tuple[Change, ...] | None
    changes_omitted: int | None
    not_covered: tuple[Remark, ...] | None
    exit_status: int
    """What `provebox run` would exit with, such as 124 for a timeout. It is 0 only on success."""
    _summary: str = field(compare=False)

    @property
    def success(self) -> bool:
        """Whether it ran and exited with 0, within its limits."""
        return self.status == "ok"

    @property
    def returncode(self) -> int:
        """As in `subprocess`: the exit code, or -N for signal N. It is 0 only on success."""
        return -self.signal if self.signal else self.exit_code or self.exit_status

    def check(self) -> Outcome[Output]:
        """Returns this outcome if it is a success, and raises `CommandError` otherwise."""
        if not self.success:
            raise CommandError(self)
        return self

    def __str__(self) -> str:
        return self._summary

    def __repr__(self) -> str:
        return f"<Outcome {self.status}: {self}; stdout={self.stdout[:200]!r}>"


@dataclass(frozen=True)
class Metadata:
    """What is known of a file. `modified` is in seconds since the epoch."""

    kind: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    modified: float


@dataclass(frozen=True)
class Entry(Metadata):
    """One entry of a directory. For a link, it describes the link itself."""

    name: str


class Explanation(dict[str, Any]):
    """What `provebox explain --json` prints. `str` gives the text for people."""

    text = ""

    def __str__(self) -> str:
        return self.text


def outcome(ended: Ended, args: tuple[Word, ...], text: bool) -> Outcome[Any]:
    line, stdout, stderr, exit_status, summary = ended.parts()
    keys = json.loads(line)
    keys.update(
        stdout=stdout.decode(errors="replace") if text else stdout,
        stderr=stderr.decode(errors="replace") if text else stderr,
        denials=tuple(map(_denial, keys["denials"])),
        enforced=tuple(keys["enforced"]),
        waived=tuple(keys["waived"]),
        gaps=tuple(Gap(**gap) for gap in keys["gaps"]),
        usage=Usage(**keys["usage"]),
    )
    if keys["checkpoint"] is not None:
        keys["changes"] = tuple(Change(_path(it), it["change"]) for it in keys["changes"])
        keys["not_covered"] = _remarks(keys["not_covered"])
    return Outcome(args=args, exit_status=exit_status, _summary=summary, **keys)


def checkpoints(line: str) -> list[Checkpoint]:
    return [Checkpoint(**keys) for keys in json.loads(line)]


def undo(line: str) -> Undo:
    keys = json.loads(line)
    keys.update({name: _remarks(keys[name]) for name in ("conflicts", "failures", "remarks")})
    if (done := Undo(**keys)).conflicts or done.failures:
        raise UndoError(done)
    return done


def _remarks(listed: list[dict[str, str]]) -> tuple[Remark, ...]:
    return tuple(Remark(_path(keys), keys["reason"]) for keys in listed)


def _path(keys: dict[str, str]) -> str:
    return os.fsdecode(a2b_base64(keys["path_base64"])) if "path_base64" in keys else keys["path"]


def _denial(keys: dict[str, Any]) -> Denial:
    remedy = keys.pop("remedy")
    return Denial(**keys, remedy=remedy and Remedy(**remedy))


def entries(listing: list[tuple[str, Any]]) -> list[Entry]:
    return [Entry(kind, size, mode, time, name) for name, (kind, size, mode, time) in listing]


def explanation(forms: tuple[str, str]) -> Explanation:
    explained = Explanation(json.loads(forms[0]))
    explained.text = forms[1]
    return explained
