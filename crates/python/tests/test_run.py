"""Single runs, as a user of `subprocess` would make them."""

import dataclasses
import doctest
import json
import os
import pickle
import re
import signal
import subprocess
from datetime import timedelta

import pytest

import provebox
from provebox import DEVNULL, PIPE, STDOUT, Policy, Sandbox


def test_a_denied_write_is_reported_and_has_no_effect(box, workspace):
    script, outside = "echo x > inside; echo x > ../outside", workspace.parent / "outside"
    outcome = box.run(script, shell=True)
    assert (outcome.status, outside.exists()) == ("blocked", False)
    assert (workspace / "inside").exists()
    assert outcome.denials[0].remedy == provebox.Remedy("--write", str(workspace.parent))
    subprocess.run(script, shell=True, cwd=workspace, check=True)
    assert outside.exists()


def test_the_attributes_are_the_keys_of_the_json(box, backend, binary, workspace):
    script = "echo out; echo err >&2; exit 3"
    cli = [binary, "run", "--backend", backend, "--json", "-c", script]
    keys = json.loads(subprocess.run(cli, cwd=workspace, capture_output=True).stdout)
    ours = json.loads(json.dumps(dataclasses.asdict(box.run(script, shell=True, text=True))))
    assert ours["usage"].keys() == keys.pop("usage").keys()
    assert {key: ours[key] for key in keys} == keys


@pytest.mark.parametrize(
    ("args", "keys", "status", "returncode"),
    [
        (["true"], {}, "ok", 0),
        (["sh", "-c", "exit 7"], {}, "nonzero", 7),
        (["sh", "-c", "kill -KILL $$"], {}, "nonzero", -9),
        (["sleep", "900"], {"timeout": timedelta(milliseconds=50)}, "timeout", -15),
        (["yes"], {"max_output": "1K"}, "limit", -15),
        (["no-such-program"], {}, "error", 127),
        (["true"], {"cwd": "/no/such/directory"}, "error", 125),
    ],
)
def test_every_ending_is_an_outcome_that_pickles(box, args, keys, status, returncode):
    outcome = box.run(args, **keys)
    assert (outcome.status, outcome.returncode) == (status, returncode)
    assert pickle.loads(pickle.dumps(outcome)) == outcome
    if status == "ok":
        assert outcome.check() is outcome
        return
    with pytest.raises(subprocess.CalledProcessError, match=re.escape(args[0])) as raised:
        box.run(args, check=True, **keys)
    assert pickle.loads(pickle.dumps(raised.value)).outcome.status == status


def test_a_refusal_is_an_outcome_and_nothing_runs(workspace):
    box = Sandbox(workspace=workspace, profile="untrusted", env={"API_TOKEN": "x"})
    outcome = box.run(["touch", "ran"])
    assert (outcome.status, outcome.started, os.listdir(workspace)) == ("refused", False, [])
    for ask in (box.check, box.session):
        with pytest.raises(provebox.RefusedError, match="API_TOKEN"):
            ask()


def test_words_input_and_variables_arrive_as_they_are(box, workspace):
    odd = b"\xff $(x) '\n"
    assert box.run(["printf", "%s|", odd, os.fsdecode(odd), workspace]).stdout == b"%s|%s|%s|" % (
        (odd, odd, bytes(workspace))
    )
    assert box.run(["cat"], input=odd * 100_000).stdout == odd * 100_000
    assert box.run(["cat"], input=odd, text=True).stdout == "\ufffd $(x) '\n"
    box = Sandbox(box.policy, env={"A": "a", "B": "b"})
    assert box.run('echo "$A$B$C"', shell=True, env={"B": None, "C": "c"}).stdout == b"ac\n"


def test_streams_go_where_they_are_sent(box, workspace, capfd):
    script = "echo 1; echo 2 >&2; echo 3"
    assert box.run(script, shell=True, stderr=STDOUT).stdout == b"1\n2\n3\n"
    assert box.run(script, shell=True, stdout=DEVNULL).stdout == b""
    with open(workspace.parent / "log", "wb") as log:
        box.run(script, shell=True, stdout=log, stderr=STDOUT)
    with open(log.name, "rb") as log:
        assert box.run(["cat"], stdin=log).stdout == b"1\n2\n3\n"
    box.run(script, shell=True, stdout=None, stderr=None)
    assert capfd.readouterr() == ("1\n3\n", "2\n")
    assert box.run("stty size >&2", shell=True, terminal=(30, 99)).stdout == b"30 99\r\n"
    assert box.run("echo x >../outside", shell=True, stderr=STDOUT).status == "blocked"


def test_output_is_streamed_while_the_command_runs(box):
    script = "trap 'exit 5' TERM; while read line; do echo \"<$line>\"; done; while :; do :; done"
    with box.spawn(script, shell=True, stdin=PIPE) as process:
        process.stdin.write(b"one\n")
        process.stdin.close()
        assert process.stdout.readline() == b"<one>\n"
        assert process.poll() is None
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.poll().exit_code == 5


def test_an_exception_or_a_lost_reference_ends_the_tree(box, tree, eventually):
    with pytest.raises(KeyError), box.spawn(tree.script, shell=True) as process:
        eventually(tree.is_up)
        raise KeyError
    assert (process.wait().status, tree.is_gone()) == ("cancelled", True)
    process = box.spawn(tree.script, shell=True, stdout=DEVNULL)
    eventually(lambda: not tree.is_gone())
    del process
    assert tree.is_gone()


@pytest.mark.parametrize(
    ("keys", "kind", "words"),
    [
        ({"allow_host": "example.com"}, TypeError, "allow_host.*did you mean `allow_hosts`"),
        ({"allow_hosts": ["not a host"]}, ValueError, "allow_hosts"),
        ({"allow_ports": [70_000]}, ValueError, "allow_ports"),
        ({"read": [3]}, TypeError, "read"),
        ({"hide": ""}, ValueError, "hide"),
        ({"workspace": "a\0b"}, ValueError, "workspace"),
        ({"timeout": 0}, ValueError, "timeout"),
        ({"timeout": float("nan")}, ValueError, "timeout"),
        ({"timeout": True}, TypeError, "timeout"),
        ({"memory": "lots"}, ValueError, "memory"),
        ({"memory": 1.5}, TypeError, "memory"),
        ({"processes": -1}, ValueError, "processes"),
        ({"network": "on"}, ValueError, "network"),
        ({"backend": "landlok"}, ValueError, "backend.*landlock"),
        ({"waive": ["write"]}, ValueError, "waive"),
        ({"profile": "no-such"}, ValueError, "profile"),
        ({"env": ["A"]}, TypeError, "env"),
        ({"env": {"A=B": "c"}}, ValueError, "env"),
        ({"trace": "no"}, TypeError, "trace"),
        ({"policy": 3}, TypeError, "policy"),
        ({"policy": "/no/such.toml"}, ValueError, "such.toml"),
        ({"on_unlisted_host": True}, TypeError, "on_unlisted_host"),
        ({"state_dir": 3}, TypeError, "state_dir"),
    ],
)
def test_a_wrong_keyword_is_named(keys, kind, words):
    with pytest.raises(kind, match=words):
        Sandbox(**keys)


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ({"args": []}, ValueError),
        ({"args": ["touch", 3]}, TypeError),
        ({"args": ["touch", "a\0"]}, ValueError),
        ({"args": 3}, TypeError),
        ({"shell": True}, TypeError),
        ({"timeout": -1}, ValueError),
        ({"input": 3}, TypeError),
        ({"input": "", "stdin": DEVNULL}, ValueError),
        ({"stdout": "log"}, TypeError),
        ({"stdin": 12_345}, ValueError),
        ({"terminal": (0, 80)}, ValueError),
        ({"write": "/"}, TypeError),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_runs(workspace, keys, kind):
    with pytest.raises(kind, match=next(iter(keys))):
        Sandbox(workspace=workspace).run(**{"args": ["touch", "ran"], **keys})
    assert os.listdir(workspace) == []


def test_every_key_of_a_policy_file_has_a_keyword_that_is_typed():
    from provebox._options import PolicyKeys

    typed = set(PolicyKeys.__annotations__)
    with pytest.raises(TypeError) as raised:
        Policy(zzzzzzzz=1)
    assert set(str(raised.value).split("one of: ")[1].split(", ")) == typed
    here = os.path.dirname(__file__)
    with open(os.path.join(here, "../../../docs/policy.schema.json")) as file:
        top = json.load(file)["properties"]
    keys = {key for name, value in top.items() for key in value.get("properties", [name])}
    assert keys - typed == {"$schema", "version", "mode", "pass", "unset", "set"}


def test_a_policy_pickles_whole_without_its_file(backend, workspace):
    file, odd = workspace.parent / "policy.toml", os.fsencode(workspace.parent) + b"/\xff"
    file.write_text("limits.timeout = '50ms'\nenv.set.A = 'file'\nfiles.read = ['absent']")
    os.mkdir(odd)
    box = Sandbox(file, backend=backend, workspace=workspace, write=odd, network="none")
    copy = pickle.loads(pickle.dumps(box))
    file.write_text("not a policy")
    assert copy.policy == box.policy != Policy()
    assert copy.access(os.fsdecode(odd)) == "write"
    assert copy.run("echo $A", shell=True, timeout=30).stdout == b"file\n"
    assert copy.run(["sleep", "900"]).status == "timeout"


def test_asking_without_running(box, backend, workspace):
    assert box.access("~/.ssh") == "none" and box.explain({b"/etc"})["paths"] == {"/etc": "read"}
    explained = box.explain(["/etc"])
    assert (explained["backend"], explained["paths"]) == (backend, {"/etc": "read"})
    assert str(workspace) in str(explained)
    learned = Policy.from_toml(box.learn("echo x > ../note", shell=True))
    assert not (workspace.parent / "note").exists()
    wider = Sandbox(learned, backend=backend, workspace=workspace)
    assert wider.run("echo x > ../note", shell=True).success


def test_doctor(backend):
    (report,) = provebox.doctor(backend)["backends"]
    assert report["controls"]["write"]["state"] == "proved"


def test_the_examples_in_docstrings(workspace, monkeypatch):
    import asyncio

    monkeypatch.chdir(workspace)
    names = {"asyncio": asyncio, "provebox": provebox, "Sandbox": Sandbox, "Policy": Policy}
    runner, modules = doctest.DocTestRunner(), ("_blocking", "_common", "_results")
    for owner in [provebox.aio, Policy, provebox, *(getattr(provebox, it) for it in modules)]:
        for example in doctest.DocTestFinder().find(owner, globs=dict(names)):
            runner.run(example)
    assert runner.failures == 0 and runner.tries > 12
