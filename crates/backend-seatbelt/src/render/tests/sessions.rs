//! What a session's server needs of the profile.

use provebox_core::{Host, Overrides, Policy, resolve_for};

use super::model::{Model, Object};
use super::profile;
use crate::render::Reach;

#[test]
fn only_a_session_may_run_the_server_and_list_processes() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().canonicalize().unwrap();
    let (workspace, state) = (root.join("ws"), root.join("state"));
    std::fs::create_dir(&workspace).unwrap();
    let server = state.join("helpers/session-1");
    for is_session in [true, false] {
        let (policy, host) = (Policy::workspace(&workspace), Host::current(Some(&state)));
        let plan = resolve_for(&policy, &host, &Overrides { is_session, ..Overrides::default() });
        let model = Model::new(&profile(&plan.unwrap(), &Reach::default()));
        for operation in ["process-exec", "file-read-data", "file-map-executable"] {
            assert_eq!(model.may(operation, &server), is_session, "{operation}");
        }
        assert!(!model.may("file-write-data", &server));
        assert_eq!(model.allows("process-info-listpids", Object::Nothing), is_session);
        assert!(!model.allows("process-info-pidinfo", Object::Nothing));
        assert!(model.allows("process-fork", Object::Nothing));
        assert!(model.allows("pseudo-tty", Object::Nothing));
        assert!(model.may("file-write-data", "/dev/ptmx") && model.may("file-ioctl", "/dev/ptmx"));
    }
}
