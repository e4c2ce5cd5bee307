import asyncio
import os
import pickle

import pytest

import provebox
import provebox.aio
from provebox import Change


def test_changes_are_listed_shown_and_undone(backend, workspace):
    (workspace / "f").write_text("old\n")
    (workspace / "node_modules").mkdir()
    box = provebox.Sandbox(backend=backend, workspace=workspace, checkpoint=True)
    outcome = box.run("echo new > f; touch \"$(printf '\\377')\"", shell=True).check()
    odd = os.fsdecode(b"\xff")
    assert outcome.changes == (Change("f", "modified"), Change(odd, "added"))
    assert [gap.path for gap in outcome.not_covered] == ["node_modules"]
    assert box.run(["true"], checkpoint=False).changes is None
    assert [(it.id, it.changes) for it in box.checkpoints()] == [(outcome.checkpoint, 2)]
    assert box.diff("f").endswith(b"-old\n+new\n")
    assert provebox.Sandbox(box.policy, checkpoint=False).run(["true"]).changes is None
    with pytest.raises(ValueError, match="paths: it is empty"):
        box.undo([])
    assert box.undo([odd]).restored == 1

    (workspace / "f").write_text("mine")
    with pytest.raises(provebox.UndoError, match="force=True") as raised:
        box.undo(checkpoint=outcome.checkpoint)
    assert pickle.loads(pickle.dumps(raised.value)).undo.conflicts[0].path == "f"
    assert (workspace / "f").read_text() == "mine"
    box.undo(checkpoint=outcome.checkpoint, force=True)
    assert (workspace / "f").read_text() == "old\n"


def test_one_command_of_an_async_session(backend, workspace):
    async def main():
        box = provebox.aio.Sandbox(backend=backend, workspace=workspace)
        async with box.session() as session:
            await session.run(["touch", "first"])
            await session.run(["touch", "second"], checkpoint=True)
            assert b"b/second" in await box.diff() and len(await box.checkpoints()) == 1
            await box.undo()
            return await session.run(["ls"])

    assert asyncio.run(main()).stdout == b"first\n"
