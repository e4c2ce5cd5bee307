"""Threads, signals, forks and exits."""

import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest


def python(backend, workspace, source):
    start = (
        f"import os, provebox, sys, threading, time\nbox = provebox.Sandbox(backend={backend!r})"
    )
    return subprocess.Popen(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", f"{start}\n{source}"],
        cwd=workspace,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def processes_in(workspace):
    """The processes that have it as their directory, or the state directory among their words."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes()
            if os.environb[b"PROVEBOX_STATE_DIR"] in words or (process / "cwd").samefile(workspace):
                found.append(words)
        except OSError:
            pass
    return found


def test_other_threads_run_while_one_waits(box, workspace, eventually):
    def release():
        eventually((workspace / "up").exists)
        (workspace / "go").touch()

    threading.Thread(target=release).start()
    assert box.run(": >up; until [ -e go ]; do sleep 0.01; done", shell=True, timeout=30).success


@pytest.mark.parametrize(
    "call",
    [
        "box.run(script, shell=True)",
        "session = box.session(); session.run(script, shell=True)",
        "import asyncio; asyncio.run(provebox.aio.Sandbox(box.policy).run(script, shell=True))",
    ],
)
def test_ctrl_c_ends_the_command_before_the_exception_arrives(
    backend, workspace, tree, eventually, call
):
    source = f"""script = {tree.script!r}
try:
    {call}
except KeyboardInterrupt:
    print("interrupted", file=sys.stderr, flush=True)
    sys.stdin.read()"""
    with python(backend, workspace, source) as child:
        eventually(tree.is_up)
        child.send_signal(signal.SIGINT)
        assert child.stderr.readline() == "interrupted\n"
        assert tree.is_gone()
    assert child.returncode == 0


@pytest.mark.parametrize(
    "start",
    [
        "kept = box.spawn(script, shell=True)",
        "kept = box.session(); kept.run(f'({script}) &', shell=True)",
        "threading.Thread(target=lambda: box.run(script, shell=True), daemon=True).start()",
    ],
)
def test_exit_leaves_no_process(backend, workspace, tree, eventually, start):
    source = f"script = {tree.script!r}\n{start}\nsys.stdin.read()"
    with python(backend, workspace, source) as child:
        eventually(tree.is_up)
        assert processes_in(workspace)
        assert child.communicate() == (None, "")
    assert (child.returncode, tree.is_gone(), processes_in(workspace)) == (0, True, [])


def test_a_killed_interpreter_takes_its_session_along_even_if_a_fork_lives(
    backend, workspace, tree, eventually
):
    source = f"""kept = box.session()
kept.run({f"({tree.script}) &"!r}, shell=True)
if os.fork():
    print("forked", file=sys.stderr, flush=True)
sys.stdin.read()"""
    with python(backend, workspace, source) as child:
        eventually(tree.is_up)
        assert child.stderr.readline() == "forked\n"
        child.kill()
        eventually(tree.is_gone)


def test_a_forked_child_runs_its_own_commands_and_leaves_its_parents_alone(backend, workspace):
    source = """session, process = box.session(), box.spawn(["cat"], stdin=provebox.PIPE)
if not (pid := os.fork()):
    assert box.run(["echo", "child"]).stdout == b"child\\n"
    with box.session() as own:
        assert own.run(["true"]).success
    try:
        session.run(["true"])
    except provebox.Error as error:
        sys.exit(str(error))
os.waitpid(pid, 0)
process.stdin.close()
assert session.run(["true"]).success and process.wait().success"""
    with python(backend, workspace, source) as child:
        said = child.communicate(timeout=60)[1]
    assert child.returncode == 0 and re.fullmatch(".*after a fork\n", said), said


def test_a_child_that_is_forked_during_the_probes_is_not_left_waiting(backend, workspace):
    source = f"""import glob, tempfile
state = tempfile.TemporaryDirectory(dir="/var/tmp")
box = provebox.Sandbox(backend={backend!r}, state_dir=state.name)
first = threading.Thread(target=box.run, args=[["true"]])
first.start()
while not glob.glob(state.name + "/**/*.lock", recursive=True):
    time.sleep(0.001)
if not (pid := os.fork()):
    os._exit(box.run(["true"]).exit_status)
first.join()
sys.exit(os.waitpid(pid, 0)[1] != 0)"""
    with python(backend, workspace, source) as child:
        # It would give up on a lock after a minute.
        said = child.communicate(timeout=55)[1]
    assert child.returncode == 0, said


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_gets_the_sandbox_and_returns_outcomes(box, method):
    with box.session() as session, multiprocessing.get_context(method).Pool(2) as pool:
        outcomes = pool.map(box.run, [["echo", str(number)] for number in range(8)])
        assert session.run(["true"]).success
    assert [int(outcome.stdout) for outcome in outcomes] == list(range(8))


def test_runs_leave_no_descriptor(box):
    def count():
        with box.session() as session:
            assert session.run(["true"]).success and box.run(["true"]).success
        return len(os.listdir("/dev/fd"))

    first = count()
    assert min([count() for _ in range(20)][-5:]) <= first


def test_waits_that_are_cancelled_leave_no_descriptor_and_raise_no_sigpipe(backend, workspace):
    source = """import asyncio, signal
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
assert box.run("exec <&-; sleep 0.1", shell=True, input=bytes(1 << 20)).success
async def main():
    async with provebox.aio.Sandbox(box.policy).spawn(["cat"], stdin=provebox.PIPE) as process:
        process.stdin.write(b"up\\n")
        await process.stdout.readline()
        before = len(os.listdir("/dev/fd"))
        for _ in range(50):
            waiting = asyncio.create_task(process.wait())
            await asyncio.sleep(0)
            waiting.cancel()
            await asyncio.wait([waiting])
        assert len(os.listdir("/dev/fd")) < before + 25
asyncio.run(main())"""
    with python(backend, workspace, source) as child:
        assert (child.communicate(timeout=60)[1], child.returncode) == ("", 0)


def test_exit_while_a_function_of_the_users_is_running(backend, workspace):
    source = """asked = threading.Event()
def decide(host, port):
    asked.set()
    while True:
        time.sleep(0.0001)
box = provebox.Sandbox(box.policy, on_unlisted_host=decide)
kept = box.spawn(["curl", "-s", "http://asked.test"])
assert asked.wait(30)"""
    with python(backend, workspace, source) as child:
        assert (child.communicate(timeout=60)[1], child.returncode) == ("", 0)


def test_a_process_keeps_its_session(box):
    process = box.session().spawn(["echo", "kept"])
    with process:
        assert process.stdout.read() == b"kept\n"
    assert process.wait().success
