"""The classes for callers with no event loop. They release the GIL while they wait."""

from __future__ import annotations

import builtins
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from subprocess import TimeoutExpired
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _native, _results
from ._common import MAX_READ, BaseProcess, BaseSandbox, BaseSession, Run, as_bytes, as_paths
from ._results import Checkpoint, Entry, Explanation, Metadata, Outcome, Output, Undo

if TYPE_CHECKING:
    from collections.abc import Callable

    from typing_extensions import Self, Unpack

    from ._options import Args, RunKeys, SpawnKeys, Word


class Process(BaseProcess[Output]):
    """A command that is under way, from `spawn`. Its pipes carry bytes.

    Leaving a `with` block closes the pipes and waits, and after an exception first ends the
    command. So does losing the last reference to it.
    """

    def __init__(self, run: Run, owner: object) -> None:
        super().__init__(run, owner)
        self.stdin, self.stdout = run.pipes.get("stdin"), run.pipes.get("stdout")
        self.stderr = run.pipes.get("stderr")

    def wait(self, timeout: float | None = None) -> Outcome[Output]:
        """Waits for the outcome. After `timeout` seconds it raises, and the command goes on."""
        if not self._run.child.task.wait(timeout):
            raise TimeoutExpired(list(self._run.args), timeout or 0)
        return self._run.outcome()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self.terminate()
        for pipe in self._run.pipes.values():
            with suppress(BrokenPipeError):
                pipe.close()
        _finish(self._run)


class _Commands:
    _runner: Callable[[], _native.Sandbox | _native.Session]

    @overload
    def run(
        self, args: Args, *, text: Literal[False] = False, **keys: Unpack[RunKeys]
    ) -> Outcome[bytes]: ...
    @overload
    def run(self, args: Args, *, text: Literal[True], **keys: Unpack[RunKeys]) -> Outcome[str]: ...
    def run(self, args: Args, *, text: bool = False, **keys: Unpack[RunKeys]) -> Outcome[Any]:
        """Runs a command to its end, much as `subprocess.run` does.

        >>> Sandbox().run("tr a-z A-Z", shell=True, input="quiet", text=True).stdout
        'QUIET'
        >>> Sandbox().run(["sleep", "60"], timeout=0.1).status
        'timeout'

        It has no input and its output is captured, unless you set `input`, `stdin`, `stdout` or
        `stderr`; there `None` passes your own stream. `env` adds to the policy's variables. `cwd`,
        `timeout`, `max_output`, `keep_output` and `checkpoint` replace the policy's, and
        `terminal=(rows, columns)` gives it a terminal. Every ending is an outcome, unless you pass
        `check=True`.
        """
        outcome = _finish(Run(self._runner(), args, text, keys, piped=False))
        return outcome.check() if keys.get("check") else outcome

    @overload
    def spawn(
        self, args: Args, *, text: Literal[False] = False, **keys: Unpack[SpawnKeys]
    ) -> Process[bytes]: ...
    @overload
    def spawn(
        self, args: Args, *, text: Literal[True], **keys: Unpack[SpawnKeys]
    ) -> Process[str]: ...
    def spawn(self, args: Args, *, text: bool = False, **keys: Unpack[SpawnKeys]) -> Process[Any]:
        """Starts a command, with the keywords of `run`. Its stdout is a pipe unless you set it.

        >>> with Sandbox().spawn(["seq", "2"]) as process:
        ...     for line in process.stdout:
        ...         print(line)
        b'1\\n'
        b'2\\n'
        >>> process.wait().status
        'ok'
        """
        return Process(Run(self._runner(), args, text, keys, piped=True), self)


class Sandbox(BaseSandbox, _Commands):
    """Runs commands under one policy. It is cheap, holds no process, and pickles.

    >>> box = Sandbox(workspace=".", hide=["~/notes"], allow_hosts=["example.com"], timeout=600)

    `policy` is a `Policy` or the path of a policy file, and the keywords add to it. They are that
    file's keys, with `network`, `env`, `pass_env` and `unset_env` for `network.mode` and `[env]`.
    `on_unlisted_host(host, port)` is called on another thread for each host that no rule names,
    and allows it by returning `True`.
    """

    def session(self) -> Session:
        """Opens a `Session`, or raises an `Error` that says why none can be opened."""
        return Session(self._runner().session().result())

    def check(self) -> str:
        """Returns the backend that would run the policy, or raises `RefusedError`."""
        return self._runner().check().result()

    def explain(
        self, paths: Word | Iterable[Word] = (), *, program: str | None = None
    ) -> Explanation:
        """Returns the backend, the rules, and the rule that decides each of `paths`.

        >>> Sandbox().explain(["/etc"])["paths"]
        {'/etc': 'read'}
        """
        return _results.explanation(self._runner().explain(as_paths(paths), program).result())

    def learn(self, args: Args, **keys: Unpack[SpawnKeys]) -> str:
        """Runs a command, and returns a policy file for what it was denied, for you to review."""
        runner = self._runner(trace=True)
        run = Run(runner, args, False, keys, piped=False)
        if not (outcome := _finish(run)).started:
            outcome.check()
        return runner.learn(run.child.task.result())

    def checkpoints(self) -> list[Checkpoint]:
        """Returns the checkpoints of the workspace, the latest first."""
        return _results.checkpoints(self._runner().checkpoints().list())

    def diff(
        self, paths: Word | Iterable[Word] | None = None, *, checkpoint: str | None = None
    ) -> bytes:
        """Returns what changed during the latest checkpoint, or that one, as a patch for git.

        `paths` start at the workspace. Without them all count, and an empty list is an error.
        """
        return self._runner().checkpoints().diff(checkpoint, paths)

    def undo(
        self,
        paths: Word | Iterable[Word] | None = None,
        *,
        checkpoint: str | None = None,
        force: bool = False,
    ) -> Undo:
        """Takes back what `diff` shows.

        >>> box = Sandbox(checkpoint=True)
        >>> box.run(["touch", "junk"]).changes
        (Change(path='junk', change='added'),)
        >>> box.undo().restored
        1

        If a path has changed again since, it changes nothing and raises `UndoError`, unless you
        pass `force=True`. It also raises that if a path cannot be restored.
        """
        return _results.undo(self._runner().checkpoints().undo(checkpoint, paths, force))


class Session(BaseSession, _Commands):
    """One sandbox for many commands, which share temp files, loopback and background processes.

    >>> with Sandbox().session() as session:
    ...     session.write("notes.txt", "text")
    ...     session.run(["cat", "notes.txt"]).stdout
    b'text'

    Threads may share it. Its file methods act inside the sandbox, and raise `OSError` as `open`
    does. It ends with its `with` block, when it is collected, or when Python exits.
    """

    def read(self, path: Word, *, max_size: int | str = MAX_READ) -> bytes:
        """Returns a regular file's content. A larger one than `max_size` gives `EFBIG`."""
        return self._native.read(path, max_size).result()

    def write(self, path: Word, content: str | bytes, *, parents: bool = False) -> None:
        """Makes or empties a regular file, and fills it. Text is written as UTF-8."""
        self._native.write(path, as_bytes("content", content), parents).result()

    def list(self, path: Word = ".") -> builtins.list[Entry]:
        """Returns a directory's entries, by name."""
        return _results.entries(self._native.list(path).result())

    def stat(self, path: Word) -> Metadata:
        """Describes what `path` leads to."""
        return Metadata(*self._native.stat(path).result())

    def create_dir(self, path: Word, *, parents: bool = False) -> None:
        """Makes a directory. With `parents`, it does what `mkdir -p` does."""
        self._native.create_dir(path, parents).result()

    def rename(self, source: Word, target: Word) -> None:
        """Moves a file or a directory, and replaces a file at `target`."""
        self._native.rename(source, target).result()

    def remove(self, path: Word) -> None:
        """Removes a file, a link or an empty directory."""
        self._native.remove(path).result()

    def stop(self) -> None:
        """Ends all that runs there. If the session had broken before, it raises the cause."""
        self._native.end(True).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._finalizer()


def doctor(
    backend: str = "auto",
    *,
    image: str | None = None,
    fresh: bool = False,
    state_dir: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Returns what each backend proves on this host, as `provebox doctor --json` prints it."""
    return dict(json.loads(_native.doctor(backend, image, fresh, state_dir).result()))


def _finish(run: Run) -> Outcome[Any]:
    try:
        return run.outcome()
    finally:
        # After Ctrl-C, this ends the command.
        run.finalizer()
