//! The host's loopback, and the proxy on it.

use provebox_core::{Backend, Control, Exam, Inquiry, Network, Observation, Suite, Survey};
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

#[tokio::test]
async fn loopback_is_claimed_and_reaches_the_profile() {
    let lab = Lab::new(FAITHFUL);
    assert!(lab.backend().survey(&Inquiry::default()).await.unwrap().claims(Control::Loopback));
    stdout(&lab.run(&lab.policy().network(Network::Loopback), &["true"]).await);
    let args = std::fs::read_to_string(lab.root.join("sandbox-exec.args")).unwrap();
    assert!(args.contains("(remote ip \"localhost:*\")") && !args.contains("*:*"), "{args}");
}

#[tokio::test]
async fn the_jvm_is_held_to_ipv4_where_only_loopback_is_in_reach() {
    const IPV4: &str = "-Djava.net.preferIPv4Stack=true";
    let lab = Lab::new(FAITHFUL);
    let base = || lab.policy().env("JAVA_TOOL_OPTIONS", "-Dmine");
    for (policy, is_held) in [
        (base(), false),
        (base().network(Network::Open), false),
        (base().network(Network::Loopback), true),
        (base().allow_host("example.com"), true),
        (base().allow_port(5432), true),
        (base().publish(3000), true),
    ] {
        let outcome = lab.run(&policy, &["sh", "-c", r#"printf %s "$JAVA_TOOL_OPTIONS""#]).await;
        let options = stdout(&outcome);
        assert_eq!(options.split(' ').any(|option| option == IPV4), is_held, "{options}");
        assert_eq!(options.split(' ').next_back(), Some("-Dmine"));
    }
}
