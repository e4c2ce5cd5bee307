"""The same classes for asyncio. Cancelling a task ends the command that it is waiting for.

>>> async def main():
...     async with provebox.aio.Sandbox(workspace=".").session() as session:
...         await session.write("notes.txt", "text")
...         return await session.run(["cat", "notes.txt"])
>>> asyncio.run(main()).stdout
b'text'
"""

from __future__ import annotations

import asyncio
import builtins
import inspect
import json
import os
from collections.abc import Callable, Coroutine, Generator, Iterable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, Literal, TypeVar, overload

from . import _native, _results
from ._common import MAX_READ, BaseProcess, BaseSandbox, BaseSession, Run, as_bytes, as_paths
from ._results import Checkpoint, Entry, Explanation, Metadata, Outcome, Output, Undo

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import Args, RunKeys, SpawnKeys, Word

__all__ = ["Process", "Sandbox", "Session", "doctor"]

_T = TypeVar("_T")
_Opened = TypeVar("_Opened", bound=AbstractAsyncContextManager[Any])


class _Opening(Generic[_Opened]):
    """Something that is being opened, for `await` or for `async with`."""

    def __init__(self, opening: Coroutine[Any, Any, _Opened]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, _Opened]:
        return self._opening.__await__()

    async def __aenter__(self) -> _Opened:
        self._opened = await self._opening
        return self._opened

    async def __aexit__(self, *exception: Any) -> None:
        await self._opened.__aexit__(*exception)


class Process(BaseProcess[Output]):
    """See `provebox.Process`. Its pipes are asyncio's streams."""

    stdin: asyncio.StreamWriter | None = None
    stdout: asyncio.StreamReader | None = None
    stderr: asyncio.StreamReader | None = None

    async def _connect(self) -> Self:
        self._transports = [await self._open(*pipe) for pipe in self._run.pipes.items()]
        return self

    async def _open(self, name: str, pipe: BinaryIO) -> asyncio.BaseTransport:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        if name != "stdin":
            setattr(self, name, reader)
            return (await loop.connect_read_pipe(lambda: protocol, pipe))[0]
        transport, _ = await loop.connect_write_pipe(lambda: protocol, pipe)
        self.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
        return transport

    async def wait(self) -> Outcome[Output]:
        """Waits for the outcome. If this is cancelled, the command goes on."""
        await _done(self._run.child.task)
        return self._run.outcome()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self.terminate()
        for transport in self._transports:
            transport.close()
        await _finish(self._run)


class _Commands:
    _runner: Callable[[], _native.Sandbox | _native.Session]

    @overload
    async def run(
        self, args: Args, *, text: Literal[False] = False, **keys: Unpack[RunKeys]
    ) -> Outcome[bytes]: ...
    @overload
    async def run(
        self, args: Args, *, text: Literal[True], **keys: Unpack[RunKeys]
    ) -> Outcome[str]: ...
    async def run(self, args: Args, *, text: bool = False, **keys: Unpack[RunKeys]) -> Outcome[Any]:
        """See `provebox.Sandbox.run`."""
        outcome = await _finish(Run(self._runner(), args, text, keys, piped=False))
        return outcome.check() if keys.get("check") else outcome

    @overload
    def spawn(
        self, args: Args, *, text: Literal[False] = False, **keys: Unpack[SpawnKeys]
    ) -> _Opening[Process[bytes]]: ...
    @overload
    def spawn(
        self, args: Args, *, text: Literal[True], **keys: Unpack[SpawnKeys]
    ) -> _Opening[Process[str]]: ...
    def spawn(self, args: Args, *, text: bool = False, **keys: Unpack[SpawnKeys]) -> _Opening[Any]:
        """See `provebox.Sandbox.spawn`. Use it with `await` or with `async with`."""
        return _Opening(Process(Run(self._runner(), args, text, keys, piped=True), self)._connect())


class Sandbox(BaseSandbox, _Commands):
    """See `provebox.Sandbox`. `on_unlisted_host` may be a coroutine function here."""

    def session(self) -> _Opening[Session]:
        """Opens a `Session`. Use it with `await` or with `async with`."""

        async def opening() -> Session:
            return Session(await _result(self._runner().session()))

        return _Opening(opening())

    async def check(self) -> str:
        """See `provebox.Sandbox.check`."""
        return await _result(self._runner().check())

    async def explain(
        self, paths: Word | Iterable[Word] = (), *, program: str | None = None
    ) -> Explanation:
        """See `provebox.Sandbox.explain`."""
        return _results.explanation(await _result(self._runner().explain(as_paths(paths), program)))

    async def learn(self, args: Args, **keys: Unpack[SpawnKeys]) -> str:
        """See `provebox.Sandbox.learn`."""
        runner = self._runner(trace=True)
        run = Run(runner, args, False, keys, piped=False)
        if not (outcome := await _finish(run)).started:
            outcome.check()
        return runner.learn(run.child.task.result())

    async def checkpoints(self) -> list[Checkpoint]:
        """See `provebox.Sandbox.checkpoints`."""
        return _results.checkpoints(await asyncio.to_thread(self._runner().checkpoints().list))

    async def diff(
        self, paths: Word | Iterable[Word] | None = None, *, checkpoint: str | None = None
    ) -> bytes:
        """See `provebox.Sandbox.diff`."""
        return await asyncio.to_thread(self._runner().checkpoints().diff, checkpoint, paths)

    async def undo(
        self,
        paths: Word | Iterable[Word] | None = None,
        *,
        checkpoint: str | None = None,
        force: bool = False,
    ) -> Undo:
        """See `provebox.Sandbox.undo`. If this is cancelled, the undo goes on to its end."""
        undo = self._runner().checkpoints().undo
        return _results.undo(await asyncio.to_thread(undo, checkpoint, paths, force))

    def _decider(self) -> Callable[[str, int], Any] | None:
        decide = self._decide
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return decide

        def call(host: str, port: int) -> Any:
            answer = decide and decide(host, port)
            if inspect.iscoroutine(answer):
                return asyncio.run_coroutine_threadsafe(answer, loop).result()
            return answer

        return call


class Session(BaseSession, _Commands):
    """See `provebox.Session`."""

    async def read(self, path: Word, *, max_size: int | str = MAX_READ) -> bytes:
        """See `provebox.Session.read`."""
        return await _result(self._native.read(path, max_size))

    async def write(self, path: Word, content: str | bytes, *, parents: bool = False) -> None:
        """See `provebox.Session.write`."""
        await _result(self._native.write(path, as_bytes("content", content), parents))

    async def list(self, path: Word = ".") -> builtins.list[Entry]:
        """See `provebox.Session.list`."""
        return _results.entries(await _result(self._native.list(path)))

    async def stat(self, path: Word) -> Metadata:
        """See `provebox.Session.stat`."""
        return Metadata(*await _result(self._native.stat(path)))

    async def create_dir(self, path: Word, *, parents: bool = False) -> None:
        """See `provebox.Session.create_dir`."""
        await _result(self._native.create_dir(path, parents))

    async def rename(self, source: Word, target: Word) -> None:
        """See `provebox.Session.rename`."""
        await _result(self._native.rename(source, target))

    async def remove(self, path: Word) -> None:
        """See `provebox.Session.remove`."""
        await _result(self._native.remove(path))

    async def stop(self) -> None:
        """See `provebox.Session.stop`."""
        await _result(self._native.end(True))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await _done(self._native.end(True))


async def doctor(
    backend: str = "auto",
    *,
    image: str | None = None,
    fresh: bool = False,
    state_dir: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """See `provebox.doctor`."""
    return dict(json.loads(await _result(_native.doctor(backend, image, fresh, state_dir))))


async def _finish(run: Run) -> Outcome[Any]:
    try:
        await _done(run.child.task)
    except BaseException as error:
        run.child.cancel()
        if isinstance(error, asyncio.CancelledError):
            await _done(run.child.task)
        raise
    return run.outcome()


async def _result(task: _native.Task[_T]) -> _T:
    await _done(task)
    return task.result()


async def _done(task: _native.Task[Any]) -> None:
    loop, rung = asyncio.get_running_loop(), asyncio.Event()
    if (bell := task.bell()) is None:
        return await asyncio.sleep(0)
    try:
        loop.add_reader(bell, rung.set)
        await rung.wait()
    finally:
        loop.remove_reader(bell)
        os.close(bell)
