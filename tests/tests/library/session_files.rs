//! Reading and changing files through a session.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;

use provebox::{Control, FileType};
use provebox_tests::{Lab, backends, backends_with, eventually};

use crate::printed;

#[track_caller]
fn kind<T: std::fmt::Debug>(result: io::Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

#[test]
fn each_operation_does_what_its_twin_in_std_does() {
    let large: Vec<u8> = (0..=250).cycle().take(3 << 20).collect();
    for backend in backends() {
        let lab = Lab::default();
        let session = backend.session(lab.policy());
        session.create_dir("dir").unwrap();
        session.write("dir/-a b\n", &large).unwrap();
        assert!(fs::read(lab.ws.join("dir/-a b\n")).unwrap() == large);
        session.rename("dir/-a b\n", lab.ws.join("dir/file")).unwrap();
        assert!(session.read("dir/file").unwrap() == large);
        session.write("dir/file", "short").unwrap();
        symlink("file", lab.ws.join("dir/a-link")).unwrap();

        let (seen, real) =
            (session.stat("dir/a-link").unwrap(), lab.ws.join("dir/file").metadata().unwrap());
        assert_eq!(
            (seen.kind, seen.size, seen.modified),
            (FileType::File, 5, real.modified().unwrap())
        );
        assert_eq!(seen.mode, std::os::unix::fs::MetadataExt::mode(&real) & 0o7777);
        let entries = session.list("dir").unwrap();
        let entries: Vec<_> =
            entries.iter().map(|it| (it.name.as_os_str(), it.metadata.kind)).collect();
        assert_eq!(
            entries,
            [(OsStr::new("a-link"), FileType::Symlink), ("file".as_ref(), FileType::File)]
        );

        assert_eq!(kind(session.read("absent")), ErrorKind::NotFound);
        assert_eq!(kind(session.write("absent/file", "")), ErrorKind::NotFound);
        assert_eq!(kind(session.read("dir")), ErrorKind::IsADirectory);
        assert_eq!(kind(session.list("dir/file")), ErrorKind::NotADirectory);
        assert_eq!(kind(session.create_dir("dir")), ErrorKind::AlreadyExists);
        assert_eq!(kind(session.remove("dir")), ErrorKind::DirectoryNotEmpty);
        assert_eq!(kind(session.stat("a\0b")), ErrorKind::InvalidInput);
        for name in ["dir/a-link", "dir/file", "dir"] {
            session.remove(name).unwrap();
        }
        assert_eq!(fs::read_dir(&lab.ws).unwrap().count(), 0);
    }
}

#[test]
fn a_read_has_a_cap_and_never_waits() {
    for backend in backends() {
        let lab = Lab::default();
        let session = backend.session(lab.policy());
        lab.file("ws/ten", "0123456789");
        lab.file("ws/empty", "");
        fs::File::create(lab.ws.join("huge")).unwrap().set_len(1 << 36).unwrap();
        printed(session.command("mkfifo").arg("fifo").blocking().output());
        assert_eq!(session.read_at_most("ten", 10).unwrap(), b"0123456789");
        assert_eq!(session.read_at_most("empty", 0).unwrap(), b"");
        assert_eq!(kind(session.read_at_most("ten", 9)), ErrorKind::FileTooLarge);
        assert_eq!(kind(session.read_at_most("huge", 1 << 20)), ErrorKind::FileTooLarge);
        for special in ["fifo", "/dev/zero"] {
            assert_eq!(kind(session.read(special)), ErrorKind::InvalidInput);
            assert_eq!(kind(session.write(special, "x")), ErrorKind::InvalidInput);
        }
    }
}

#[test]
fn the_policy_governs_them_also_through_a_link() {
    for backend in backends() {
        let lab = Lab::default();
        let (secret, open) = (lab.file("out/secret", "secret"), lab.file("out/open", "open"));
        let session = backend.session(lab.policy().read(&lab.out).hide(&secret));
        symlink(&secret, lab.ws.join("to-secret")).unwrap();
        symlink(&open, lab.ws.join("to-open")).unwrap();
        assert_eq!(lab.text("ws/to-secret").unwrap(), "secret");
        assert_eq!(session.read("to-open").unwrap(), b"open");
        assert_eq!(session.read("to-secret").unwrap_or_default(), b"");
        assert!(session.write("to-open", "changed").is_err() && session.remove(&open).is_err());
        assert!(
            session.rename(&open, "taken").is_err()
                && session.create_dir(lab.out.join("new")).is_err()
        );
        assert_eq!(
            (lab.text("out/open").unwrap(), fs::read_dir(&lab.out).unwrap().count()),
            ("open".into(), 2)
        );
    }
}

#[test]
fn they_plant_nothing_for_the_hosts_git() {
    for backend in backends_with(&[Control::Protect]) {
        let lab = Lab::default();
        let session = backend.session(lab.policy());
        printed(session.command("git").args(["init", "-q"]).blocking().output());
        session.write(".git/description", "harmless").unwrap();
        let planted = session.write(".git/config", "[core]\nfsmonitor = touch marker\n");
        match planted {
            Err(error) => assert_eq!(error.kind(), ErrorKind::PermissionDenied),
            Ok(()) => eventually("it is reported", || {
                session.command("true").blocking().output().denied()
            }),
        }
        assert!(!lab.text("ws/.git/config").unwrap_or_default().contains("marker"));
    }
}
