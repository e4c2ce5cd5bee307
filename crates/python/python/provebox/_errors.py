"""The exceptions. No ending of a command raises one, unless you ask with `check`."""

from __future__ import annotations

from subprocess import CalledProcessError
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._results import Outcome, Undo


class Error(Exception):
    """provebox could not do what was asked. The message gives the cause and the remedy."""


class PolicyError(Error, ValueError):
    """A policy or an argument has a wrong value."""


class RefusedError(Error):
    """No backend has proved what the policy needs, or the request is unsafe."""


class CommandError(Error, CalledProcessError):
    """From `Outcome.check`: the command did not succeed. `outcome` says how it ended."""

    def __init__(self, outcome: Outcome[Any]) -> None:
        args = list(outcome.args)
        CalledProcessError.__init__(self, outcome.returncode, args, outcome.stdout, outcome.stderr)
        self.outcome = outcome

    def __str__(self) -> str:
        return f"{self.cmd}: {self.outcome}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.outcome,)


class UndoError(Error):
    """An undo met a later edit and did nothing, or could not restore a path. See `undo`."""

    def __init__(self, undo: Undo) -> None:
        super().__init__(undo)
        self.undo = undo

    def __str__(self) -> str:
        faults = (self.undo.conflicts + self.undo.failures)[:20]
        advice = "name other paths, or pass force=True" if self.undo.conflicts else "try again"
        return "; ".join([*(f"{it.path!r}: {it.reason}" for it in faults), advice])
