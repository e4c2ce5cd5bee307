//! When the probes run again, seen by counting the commands that a backend is asked to start.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use provebox_core::{Exam, Finding, Inquiry, Registry, Status, Suite, Unavailable};
use provebox_probes::Probes;

use crate::impostor::{Impostor, Manner};
use crate::make_marker;

/// Whether a new process would probe `backend` before it refuses to run on it.
async fn probes(backend: &Impostor, state_dir: &Path) -> bool {
    let (outcome, made) = make_marker(&backend.registry(), Some(state_dir)).await;
    assert_eq!((outcome.status, made), (Status::Refused, false));
    backend.take_spawns() > 0
}

fn certificate(state_dir: &Path) -> PathBuf {
    let files = fs::read_dir(state_dir.join("certificates")).unwrap().map(|e| e.unwrap().path());
    let found: Vec<_> = files.filter(|path| path.extension() == Some("json".as_ref())).collect();
    assert_eq!(found.len(), 1, "{found:?}");
    found[0].clone()
}

/// Makes the certificate say that everything was proved.
fn forge(file: &Path) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(r#""failed""#));
    fs::write(file, text.replace(r#""failed""#, r#""proved""#)).unwrap();
}

#[tokio::test]
async fn a_warm_start_runs_no_probe() {
    let (backend, state) = (Impostor::new(Manner::RunsNothing), tempfile::tempdir().unwrap());
    assert!(probes(&backend, state.path()).await);
    assert!(!probes(&backend, state.path()).await);

    let fresh = backend.registry();
    fresh.report("impostor", &Inquiry::default(), Some(state.path()), true).await.unwrap();
    assert!(backend.take_spawns() > 0);
}

#[tokio::test]
async fn with_no_state_directory_one_process_still_probes_once() {
    let backend = Impostor::new(Manner::RunsNothing);
    let registry = backend.registry();
    for probed in [true, false] {
        assert_eq!(make_marker(&registry, None).await.0.status, Status::Refused);
        assert_eq!(backend.take_spawns() > 0, probed);
    }
}

#[tokio::test]
async fn a_new_fingerprint_is_probed_anew() {
    let (mut backend, state) = (Impostor::new(Manner::RunsNothing), tempfile::tempdir().unwrap());
    assert!(probes(&backend, state.path()).await);
    backend.fingerprint = "second";
    assert!(probes(&backend, state.path()).await);
}

#[tokio::test]
async fn a_new_build_is_probed_anew() {
    struct Upgraded;

    #[async_trait::async_trait]
    impl Suite for Upgraded {
        fn build(&self) -> &str {
            "another build in the same executable"
        }

        async fn examine(&self, exam: Exam<'_>) -> Result<Vec<Finding>, Unavailable> {
            Probes.examine(exam).await
        }
    }

    let (backend, state) = (Impostor::new(Manner::RunsNothing), tempfile::tempdir().unwrap());
    assert!(probes(&backend, state.path()).await);
    let mut registry = Registry::new(Arc::new(Upgraded));
    registry.register(Box::new(backend.clone()));
    let _ = make_marker(&registry, Some(state.path())).await;
    assert!(backend.take_spawns() > 0);
}

#[tokio::test]
async fn a_damaged_or_foreign_certificate_is_replaced_and_never_trusted() {
    type Spoil = fn(&Path);
    let spoilers: [(&str, Spoil); 5] = [
        ("empty", |file| fs::write(file, "").unwrap()),
        ("cut short", |file| fs::write(file, &fs::read(file).unwrap()[..300]).unwrap()),
        ("for another key", |file| {
            let text = fs::read_to_string(file).unwrap();
            fs::write(file, text.replace("impostor", "somebody")).unwrap();
        }),
        ("writable by others", |file| {
            fs::set_permissions(file, Permissions::from_mode(0o666)).unwrap();
        }),
        ("a link", |file| {
            fs::rename(file, file.with_extension("real")).unwrap();
            symlink(file.with_extension("real"), file).unwrap();
        }),
    ];
    for (name, spoil) in spoilers {
        let (backend, state) = (Impostor::new(Manner::RunsNothing), tempfile::tempdir().unwrap());
        assert!(probes(&backend, state.path()).await);
        forge(&certificate(state.path()));
        // But for the spoiling, it would be believed.
        assert!(make_marker(&backend.registry(), Some(state.path())).await.0.started);
        backend.take_spawns();

        spoil(&certificate(state.path()));
        assert!(probes(&backend, state.path()).await, "{name}");
        assert!(!probes(&backend, state.path()).await, "{name}");
    }
}

#[tokio::test]
async fn an_unwritable_cache_means_probing_each_time() {
    let (backend, state) = (Impostor::new(Manner::RunsNothing), tempfile::tempdir().unwrap());
    // A file in the directory's place stops root too.
    fs::write(state.path().join("certificates"), "").unwrap();
    assert!(probes(&backend, state.path()).await);
    assert!(probes(&backend, state.path()).await);
}

#[tokio::test]
async fn unverified_is_not_kept_and_unavailable_is() {
    for (manner, again) in [(Manner::Breaks, true), (Manner::Missing, false)] {
        let (backend, state) = (Impostor::new(manner), tempfile::tempdir().unwrap());
        assert!(probes(&backend, state.path()).await);
        assert_eq!(probes(&backend, state.path()).await, again, "{manner:?}");
    }
}

#[tokio::test]
async fn first_runs_at_the_same_time_certify_once() {
    let backend = Impostor::new(Manner::RunsNothing);
    let _ = make_marker(&backend.registry(), None).await;
    let one_examination = backend.take_spawns();

    let state = tempfile::tempdir().unwrap();
    let mut runs = tokio::task::JoinSet::new();
    // Three registries stand for three processes, each with four runs.
    for registry in [(); 3].map(|()| backend.registry()) {
        for _ in 0..4 {
            let (registry, state) = (registry.clone(), state.path().to_owned());
            runs.spawn(async move { make_marker(&registry, Some(&state)).await.0.status });
        }
    }
    assert_eq!(runs.join_all().await, [Status::Refused; 12]);
    assert_eq!(backend.take_spawns(), one_examination);
}
