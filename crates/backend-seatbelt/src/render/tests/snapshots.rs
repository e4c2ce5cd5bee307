//! Whole profiles, for a person to review.

use insta::assert_snapshot;
use provebox_core::Sample;

use super::profile;
use crate::render::network::{Mode, Reach};

/// The profile from the first line that holds `start`.
fn from(start: &str, sample: Sample, reach: &Reach) -> String {
    let text = profile(&sample.plan(), reach).to_string();
    text[text.find(start).unwrap()..].to_owned()
}

#[test]
fn the_default_policy() {
    assert_snapshot!(from("", Sample::macos(), &Reach::default()));
}

#[test]
fn confined_reads() {
    let sample = Sample::macos().hide("/").read("/srv/v2/").link("/opt/current", "/srv/v2");
    assert_snapshot!(from("(allow file-read*", sample, &Reach::default()));
}

#[test]
fn nested_rules_links_and_absent_guards() {
    let sample =
        Sample::macos().intricate().protect("/home/u/ws/link@").hide("/home/u/ws/new/.env?");
    assert_snapshot!(from("(allow file-read*", sample, &Reach::default()));
}

#[test]
fn networks() {
    let named = Reach {
        mode: Mode::None,
        proxy: Some(3128),
        ports: [5432].into(),
        published: [8080].into(),
        sockets: ["/private/tmp/agent/socket".into()].into(),
    };
    let mode = |mode| Reach { mode, ..Reach::default() };
    for (name, reach) in
        [("named", named), ("loopback", mode(Mode::Loopback)), ("open", mode(Mode::Open))]
    {
        assert_snapshot!(name, from("(allow system-socket", Sample::macos(), &reach));
    }
}
