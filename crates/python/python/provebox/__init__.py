"""Run an untrusted command in an OS sandbox that has proved itself on this host.

>>> import provebox
>>> box = provebox.Sandbox(workspace=".", timeout=60)
>>> box.run(["echo", "hello"], text=True).stdout
'hello\\n'
>>> box.run("echo x > /etc/note", shell=True).status
'blocked'

`provebox.aio` has the same classes for asyncio.
"""

from subprocess import DEVNULL, PIPE, STDOUT
from typing import TYPE_CHECKING, Any

from ._blocking import Process, Sandbox, Session, doctor
from ._common import CAPTURE
from ._errors import CommandError, Error, PolicyError, RefusedError, UndoError
from ._native import VERSION, Policy
from ._results import (
    Change,
    Checkpoint,
    Denial,
    Entry,
    Explanation,
    Gap,
    Metadata,
    Outcome,
    Remark,
    Remedy,
    Undo,
    Usage,
)

if TYPE_CHECKING:
    from . import aio as aio
else:

    def __getattr__(name: str) -> Any:
        # Importing asyncio takes longer than all the rest, so it waits until it is used.
        if name == "aio":
            return __import__("provebox.aio").aio
        raise AttributeError(f"module 'provebox' has no attribute {name!r}")


__version__ = VERSION
__all__ = [
    "CAPTURE",
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "Change",
    "Checkpoint",
    "CommandError",
    "Denial",
    "Entry",
    "Error",
    "Explanation",
    "Gap",
    "Metadata",
    "Outcome",
    "Policy",
    "PolicyError",
    "Process",
    "RefusedError",
    "Remark",
    "Remedy",
    "Sandbox",
    "Session",
    "Undo",
    "UndoError",
    "Usage",
    "doctor",
]
