"""The grading example on two Ray nodes. It runs itself in a network that has only loopback."""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parent.parent / "examples/grade.py"
SUM = "print(sum(map(int, input().split())))"
KINDS = {
    "accepted": SUM,
    "wrong answer": "print(0)",
    "crash": "open('main.py', 'w')",
    "output limit": "while True: print('x' * 999)",
}
# It takes a name that the test can find, and enough time for that.
SLOW = f"import os; os.execl('/bin/sh', 'MARK', '-c', 'sleep 3; python3 -c \"{SUM}\"')"


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a network namespace")
def test_each_verdict_arrives_once_although_a_worker_is_killed(workspace):
    expected = {f"{n}.py": list(KINDS)[n % len(KINDS)] for n in range(40)}
    for name, verdict in expected.items():
        (workspace / name).write_text(KINDS[verdict])
    (workspace / "20-slow.py").write_text(SLOW.replace("MARK", str(workspace)))
    (workspace / "input").write_text("1 2 3\n")
    (workspace / "expected").write_text("6\n")

    isolate = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "HOME": str(workspace.parent)}
    ended = subprocess.run(
        [*isolate, sys.executable, __file__, workspace],
        env={**os.environ, **quiet},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert ended.returncode == 0, ended.stderr
    expected["20-slow.py"] = "accepted"
    rows = [tuple(line.split(",")) for line in ended.stdout.splitlines() if ".py," in line]
    assert Counter(rows) == Counter(expected.items())
    assert "41/41" in ended.stderr and "accepted            11" in ended.stderr


def words_of(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
    except OSError:
        return ""


def marked(mark):
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [pid for pid in pids if words_of(pid).startswith(f"{mark}\0-c")]


def ancestors(pid):
    while pid > 1:
        pid = int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[1])
        yield pid


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.02)
    return found


def grade_and_kill(workspace, address):
    command = [sys.executable, EXAMPLE, ".", "input", "expected", "--seconds", "60"]
    with subprocess.Popen(command, cwd=workspace, env={**os.environ, "RAY_ADDRESS": address}) as it:
        try:
            victim = min(wait_for(lambda: marked(workspace)))
            line = list(ancestors(victim))
            assert os.getpid() in line
            # Stopped, it would never end by itself.
            os.kill(victim, signal.SIGSTOP)
            os.kill(next(pid for pid in line if words_of(pid).startswith("ray::")), signal.SIGKILL)
            wait_for(lambda: victim not in marked(workspace))
            assert it.wait(200) == 0 and marked(workspace) == []
        finally:
            it.kill()


def main(workspace):
    from ray.cluster_utils import Cluster

    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    set_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
    node = {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.environ["RAY_TMPDIR"] = directory
        head = {**node, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            cluster.add_node(**node)
            assert len(cluster.list_all_nodes()) == 2
            grade_and_kill(workspace, cluster.address)
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
