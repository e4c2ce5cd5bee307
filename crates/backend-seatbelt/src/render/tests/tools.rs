//! What macOS's own libraries and tools ask for, and what they must not get with it.

use provebox_core::Sample;

use super::model::{Model, Object};
use super::profile;
use crate::render::Reach;

/// The default policy, and one that reads only what it names. Neither has a network.
fn models() -> [Model; 2] {
    [Sample::macos(), Sample::macos().hide("/")]
        .map(|sample| Model::new(&profile(&sample.plan(), &Reach::default())))
}

#[test]
fn mktemp_cannot_find_the_users_temp_directory_and_so_takes_the_runs() {
    for model in models() {
        for name in ["com.apple.bsd.dirhelper", "com.apple.system.opendirectoryd.membership"] {
            assert!(!model.allows("mach-lookup", Object::Service(name)), "{name}");
        }
        assert!(!model.may("file-write-create", "/private/var/folders/ab/cd/T/tmp.x"));
    }
}

/// Apple's bash writes a here-document, opens it again by name and only then removes it. A command
/// that could write those names could change a script of the host's, or of another run's.
#[test]
fn the_here_documents_of_others_cannot_be_changed() {
    for model in models() {
        for path in ["/private/var/tmp/sh-thd-1", "/private/tmp/sh-thd-1"] {
            for operation in ["file-write-create", "file-write-data", "file-write-unlink"] {
                assert!(!model.may(operation, path), "{operation} {path}");
            }
        }
        assert!(model.may("file-write-create", "/home/u/ws/sh-thd-1"));
    }
}

#[test]
fn java_and_node_get_their_sysctls_and_no_other_processs_environment() {
    for model in models() {
        let may = |operation, name| model.allows(operation, Object::Sysctl(name));
        for name in ["kern.proc.pid.42", "kern.proc.pgrp.42", "net.routetable.0.0.3.0"] {
            assert!(may("sysctl-read", name) && !may("sysctl-write", name), "{name}");
        }
        assert!(may("sysctl-write", "kern.grade_cputype"));
        for name in ["kern.procargs", "kern.procargs2.42", "kern.proc.all"] {
            assert!(!may("sysctl-read", name), "{name}");
        }
    }
}

#[test]
fn tty_can_search_the_devices_without_opening_one() {
    for model in models() {
        assert!(model.may("file-read-data", "/dev"));
        assert!(model.may("file-read-metadata", "/dev/ttys003"));
        assert!(!model.may("file-read-data", "/dev/ttys003"));
    }
}

#[test]
fn apples_shims_can_follow_the_link_to_the_developer_tools() {
    let [_, confined] = models();
    for link in ["/private/var/db/xcode_select_link", "/private/var/select/developer_dir"] {
        assert!(confined.may("file-read-metadata", link), "{link}");
    }
    assert!(confined.may("file-read-metadata", "/private/var/db"));
    assert!(!confined.may("file-read-data", "/private/var/db"));
    assert!(!confined.may("file-read-metadata", "/private/var/db/other"));
}
