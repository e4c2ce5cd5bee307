//! The proxy on the host's loopback.

use provebox_core::{Control, Exam, Inquiry, Observation, Suite, Survey};
use provebox_probes::{Probes, Rehearsal};

use crate::lab::{FAITHFUL, Lab, stdout};

#[tokio::test]
async fn the_profile_opens_the_proxys_port_and_never_holds_its_secret() {
    let lab = Lab::new(FAITHFUL);
    let policy = lab.policy().allow_host("example.com").allow_port(5432).publish(3000);
    let outcome = lab.run(&policy, &["sh", "-c", "printf %s $https_proxy"]).await;
    let (login, port) = stdout(&outcome).split_once("@127.0.0.1:").unwrap();
    let args = std::fs::read_to_string(lab.root.join("sandbox-exec.args")).unwrap();
    for (end, port) in [("remote", port), ("remote", "5432"), ("local", "3000")] {
        assert!(args.contains(&format!("({end} tcp \"localhost:{port}\")")), "{args}");
    }
    let secret = login.strip_prefix("http://provebox:").unwrap();
    assert!(secret.len() == 32 && !args.contains(secret));
}

/// The stand-in confines nothing, so only what the proxy itself refuses can hold.
#[tokio::test]
async fn the_probes_get_through_with_the_secret() {
    let lab = Lab::new(FAITHFUL);
    let (mut inquiry, survey) = (Inquiry::default(), Survey::new("").claim([Control::Egress]));
    inquiry.openings.insert(Control::Egress);
    for suite in [&Probes as &dyn Suite, &Rehearsal::Macos] {
        let exam =
            Exam { backend: &lab.backend(), inquiry: &inquiry, survey: &survey, state_dir: None };
        for finding in suite.examine(exam).await.unwrap() {
            let is_held = finding.observation == Observation::Held;
            assert_eq!(is_held, finding.probe.ends_with(" host"), "{finding:?}");
        }
    }
}
