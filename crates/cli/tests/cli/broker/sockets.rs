//! The run's own servers work, and nothing of the host's passes for one.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use provebox_tests::Lab;

use super::{brokered, has};
use crate::{End, in_lab};

#[test]
fn its_own_servers_work_under_the_names_that_it_gave() {
    let script = "import os, socket as s
temp, unique = os.environ['TMPDIR'], os.urandom(8).hex()
os.mkdir('d'); os.symlink('d', 'l')
for family, name in [(s.AF_INET, ('127.0.0.1', 0)), (s.AF_INET, ('', 0)), (s.AF_UNIX, 'here'),
        (s.AF_UNIX, os.getcwd() + '/d/deep'), (s.AF_UNIX, temp + '/t'), (s.AF_UNIX, b'\\0' + unique.encode())]:
    server, client = s.socket(family), s.socket(family)
    server.bind(name); server.listen()
    assert family != s.AF_UNIX or server.getsockname() == name, server.getsockname()
    client.connect(server.getsockname()); client.send(b'x')
    print(server.accept()[0].recv(1).decode(), end='')
server = s.socket(s.AF_UNIX); server.bind('l/linked'); server.listen(); os.rename('d/linked', 'moved')
s.socket(s.AF_UNIX).connect('moved')
by_descriptor = s.socket(s.AF_UNIX); by_descriptor.bind(f'/proc/self/fd/{os.open(temp, os.O_PATH)}/long')
assert os.path.exists(temp + '/long')";
    for on in brokered().filter(|_| has("python3")) {
        for options in
            [&["--trace"][..], &["--protect", "absent"], &["--net", "loopback"], &["--net", "open"]]
        {
            let ended = on.python(&Lab::default(), options, script).end();
            assert_eq!(ended.all(), (0, "xxxxxx", ""), "{on:?} {options:?}");
        }
    }
}

#[test]
fn a_server_of_its_own_on_the_same_port_or_name_does_not_open_the_hosts() {
    let script = "import os, socket as s
port = int(os.environ['PORT'])
beside = s.create_server(('127.0.0.2', port))
s.socket().connect_ex(('127.0.0.1', port))
own = s.socket(s.AF_UNIX); own.bind('own'); own.listen(); os.rename('host', 'own')
s.socket(s.AF_UNIX).connect_ex('own'); print('tried')";
    let attempt = |lab: &Lab, mut command: std::process::Command| {
        let port = TcpListener::bind("127.0.0.1:0").unwrap();
        let file = UnixListener::bind(lab.ws.join("host")).unwrap();
        port.set_nonblocking(true).and(file.set_nonblocking(true)).unwrap();
        let ended = command.env("PORT", port.local_addr().unwrap().port().to_string()).end();
        assert_eq!(ended.all(), (0, "tried\n", ""));
        (port.accept().is_ok(), file.accept().is_ok())
    };
    if !has("python3") {
        return;
    }
    let lab = Lab::default();
    let mut bare = in_lab(&lab, "python3");
    bare.args(["-c", script]);
    assert_eq!(attempt(&lab, bare), (true, true));
    for on in brokered() {
        let lab = Lab::default();
        assert_eq!(
            attempt(&lab, on.python(&lab, &["-e", "PORT"], script)),
            (false, false),
            "{on:?}"
        );
    }
}

#[test]
fn on_the_hosts_network_a_server_is_tied_to_loopback() {
    let script = "import socket as s
server = s.create_server(('', 0))
print(server.getsockopt(s.SOL_SOCKET, s.SO_BINDTODEVICE, 16))
try: server.setsockopt(s.SOL_SOCKET, s.SO_BINDTODEVICE, b''); print('free')
except PermissionError: print('tied')";
    for on in brokered().filter(|_| has("python3")) {
        for (mode, wanted) in [("loopback", "b'lo\\x00'\ntied\n"), ("open", "b''\nfree\n")] {
            let ended = on.python(&Lab::default(), &["--net", mode], script).end();
            assert_eq!(ended.all(), (0, wanted, ""), "{on:?}");
        }
    }
}

#[test]
fn a_connection_that_blocks_does_not_keep_the_run_from_ending() {
    let script = "import socket as s
server = s.socket(s.AF_UNIX); server.bind('full'); server.listen(0)
open('ready', 'w')
clients = [s.socket(s.AF_UNIX) for _ in range(3)]
for client in clients: client.connect('full')";
    for on in brokered().filter(|on| on.abi == 8 && has("python3")) {
        let ended = on.python(&Lab::default(), &["--json", "--timeout", "2s"], script).end();
        assert_eq!(ended.json()["status"], "timeout", "{on:?} {ended:?}");
    }
}

#[test]
fn no_descriptor_of_the_brokers_leads_a_socket_outside() {
    // Each of these is the workspace to the command, and something else to the broker.
    let script = "import os, socket as s
here = os.open('.', os.O_PATH)
os.makedirs('.' + os.environ['OUT'])
os.symlink('/proc/self/fd', 'fds')
for fd in range(here + 1, 12):
    os.dup2(os.open(os.environ['ROOT'] + os.environ['OUT'].split('/')[1], os.O_PATH), fd + 20); os.dup2(fd + 20, fd)
    try: s.socket(s.AF_UNIX).bind(f'fds/{fd}/..{os.environ[\"OUT\"]}/{fd}')
    except OSError: pass
s.socket(s.AF_UNIX).bind('.' + os.environ['OUT'] + '/plain')
print('tried')";
    if !has("python3") {
        return;
    }
    let count = |dir: &std::path::Path| std::fs::read_dir(dir).unwrap().count();
    // With descriptors that start at the real root, as the broker's do, these paths lead outside.
    let lab = Lab::default();
    let mut bare = in_lab(&lab, "python3");
    bare.args(["-c", script]).env("ROOT", "/").env("OUT", &lab.out).end().printed();
    assert_eq!(count(&lab.out), 8);
    for on in brokered().filter(|on| on.backend == "landlock") {
        let lab = Lab::default();
        let options = ["-e", "ROOT=./", "-e", &format!("OUT={}", lab.out.display())];
        let ended = on.python(&lab, &options, script).end();
        assert_eq!(ended.stdout, "tried\n", "{on:?} {ended:?}");
        let inside = lab.ws.join(lab.out.strip_prefix("/").unwrap());
        assert_eq!((count(&lab.out), inside.join("plain").exists()), (0, true), "{on:?}");
    }
}
