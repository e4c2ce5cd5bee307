"""What the blocking classes and those for asyncio share: all but how they wait."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from signal import SIGKILL
from subprocess import DEVNULL, PIPE, STDOUT
from typing import TYPE_CHECKING, Any, BinaryIO, Final, Generic, Literal, cast

from . import _native, _results
from ._errors import Error
from ._native import Policy
from ._results import Outcome, Output

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Args, PolicyKeys, Word

CAPTURE: Final = -4
"""For `stdout` and `stderr`: keep the stream in the outcome."""
MAX_READ: Final = 64 << 20
_STREAMS: Final = ("stdin", "stdout", "stderr")


class Run:
    """A command that is under way. It is ended if this is collected, or when Python exits."""

    def __init__(
        self,
        runner: _native.Sandbox | _native.Session,
        args: Args,
        text: bool,
        given: Mapping[str, Any],
        *,
        piped: bool,
    ) -> None:
        options = {"stdin": DEVNULL, "stdout": PIPE, **given}
        if options.get("terminal") is None:
            options.setdefault("stderr", CAPTURE)
        self.args, self.text = _words(args, options.pop("shell", False)), text
        if not piped:
            options.pop("check", None)
            if options.pop("capture_output", True) is not True:
                raise ValueError("capture_output: to inherit a stream, pass stdout=None")
        if (content := options.pop("input", None)) is not None:
            if "stdin" in given:
                raise ValueError("input: give either this or stdin")
            options["input"] = as_bytes("input", content)

        self.pipes: dict[str, BinaryIO] = {}
        with ExitStack() as theirs, ExitStack() as ours:
            for name in _STREAMS:
                if name in options and options[name] != PIPE:
                    options[name] = _descriptor(name, options[name])
                elif name in options and not piped:
                    options[name] = DEVNULL if name == "stdin" else CAPTURE
                elif name in options:
                    reader, writer = os.pipe()
                    ends: tuple[BinaryIO, BinaryIO] = open(reader, "rb"), open(writer, "wb")
                    self.pipes[name] = ours.enter_context(ends[name == "stdin"])
                    options[name] = theirs.enter_context(ends[name != "stdin"]).fileno()
            self.child = runner.command(self.args).spawn(options)
            self.finalizer = weakref.finalize(self, _end_child, self.child)
            ours.pop_all()

    def outcome(self) -> Outcome[Any]:
        ended = self.child.task.result()
        self.finalizer.detach()
        return _results.outcome(ended, self.args, self.text)


class BaseProcess(Generic[Output]):
    def __init__(self, run: Run, owner: object) -> None:
        # A session ends when it is collected.
        self._run, self._owner = run, owner

    def poll(self) -> Outcome[Output] | None:
        """Returns the outcome if the command has ended. It never waits."""
        return self._run.outcome() if self._run.child.task.wait(0) else None

    def send_signal(self, signal: int) -> None:
        """Sends SIGHUP, SIGINT, SIGQUIT, SIGKILL or SIGTERM, and lets the command decide."""
        self._run.child.signal(signal)

    def terminate(self) -> None:
        """Ends the command and all its descendants: SIGTERM, and SIGKILL a second later."""
        self._run.child.cancel()

    def kill(self) -> None:
        """Like `terminate`, with no time for the command to react."""
        self.terminate()
        self.send_signal(SIGKILL)

    def resize(self, rows: int, columns: int) -> None:
        """Changes the size of the terminal that `terminal=` gave it."""
        self._run.child.resize(rows, columns)


class BaseSandbox:
    policy: Policy

    def __init__(
        self,
        policy: Policy | str | os.PathLike[str] | None = None,
        *,
        on_unlisted_host: Callable[[str, int], Any] | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        **keys: Unpack[PolicyKeys],
    ) -> None:
        if isinstance(policy, str | os.PathLike):
            policy = Policy.from_file(policy)
        if not isinstance(policy, Policy | None):
            raise TypeError(f"policy: expected a Policy or a path, not {type(policy).__name__}")
        if on_unlisted_host is not None and not callable(on_unlisted_host):
            raise TypeError("on_unlisted_host: expected a function of a host and a port")
        if not isinstance(state_dir, str | os.PathLike | None):
            raise TypeError(f"state_dir: expected a path, not {type(state_dir).__name__}")
        self.policy = (policy or Policy()).add(**keys)
        self._decide = on_unlisted_host
        self._state_dir = None if state_dir is None else os.fspath(state_dir)

    def access(self, path: Word) -> Literal["none", "read", "write"]:
        """Tells what a command could do with `path`.

        >>> Sandbox().access("."), Sandbox().access("/etc")
        ('write', 'read')
        """
        return self._runner().access(as_paths([path])[0])

    def _runner(self, **more: Unpack[PolicyKeys]) -> _native.Sandbox:
        policy = self.policy.add(**more) if more else self.policy
        return _native.Sandbox(policy, self._state_dir, self._decide and self._decider())

    def _decider(self) -> Callable[[str, int], Any] | None:
        return self._decide


class BaseSession:
    backend: str
    """The name of the backend that was selected."""
    cwd: Path
    """Where its commands start, and its relative paths."""

    def __init__(self, native: _native.Session) -> None:
        self._native, self._ended = native, native.end(False)
        self._finalizer = weakref.finalize(self, _end_session, native)
        self.backend, cwd = native.facts()
        self.cwd = Path(cwd)

    @property
    def closed(self) -> bool:
        """Whether it has ended, for whatever reason."""
        return self._ended.wait(0)

    def _runner(self) -> _native.Session:
        return self._native


def as_bytes(name: str, content: str | bytes) -> bytes:
    if not isinstance(content, str | bytes | bytearray | memoryview):
        raise TypeError(f"{name}: expected str or bytes, not {type(content).__name__}")
    return content.encode() if isinstance(content, str) else bytes(content)


def as_paths(paths: Word | Iterable[Word]) -> list[str]:
    """One path or several, with `~` as in a policy."""
    each = [paths] if isinstance(paths, (str, bytes, os.PathLike)) else paths
    return [os.path.expanduser(os.fsdecode(path)) for path in each]


def call_back(
    function: Callable[..., object], args: Sequence[object], reply: Callable[[object, bool], None]
) -> None:
    """Calls a function of the user's for the library, which may start a thread for this."""
    try:
        value = function(*args)
    except BaseException as error:
        reply(error, True)
    else:
        reply(value, False)


def _words(args: Args, shell: bool) -> tuple[Word, ...]:
    if isinstance(args, (str, bytes, os.PathLike)):
        return ("/bin/sh", "-c", args) if shell else (args,)
    if shell or not isinstance(args, Sequence):
        raise TypeError("args: give a list of words, or with shell=True one string")
    return tuple(cast("Sequence[Word]", args))


def _descriptor(name: str, stream: Any) -> int | None:
    if hasattr(stream, "fileno"):
        try:
            return int(stream.fileno())
        except (OSError, ValueError) as error:
            raise ValueError(f"{name}: this file has no open descriptor") from error
    if not isinstance(stream, int | None) or isinstance(stream, bool):
        raise TypeError(f"{name}: expected a file, a descriptor, PIPE, DEVNULL or None")
    if (name, stream) in (("stdin", STDOUT), ("stdout", STDOUT), ("stdin", CAPTURE)):
        raise ValueError(f"{name}: it cannot be connected to that")
    return stream


# In a forked child these raise, and what they would end is the parent's.


def _end_child(child: _native.Child) -> None:
    with suppress(Error):
        child.cancel()
        child.task.wait()


def _end_session(session: _native.Session) -> None:
    with suppress(Error):
        session.end(True).wait()
