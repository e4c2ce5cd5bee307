//! Rules on requests, and what lifts a denial.

use super::*;

#[test]
fn a_denial_says_why_and_its_hint_and_what_is_learned_both_work() {
    let Some(site) = Site::start("true") else { return };
    let host = &site.hosts[0];
    let rules = ["--allow-host", host, "--allow-http", &format!("GET {host}/open/*")];
    let script = "curl -sS $URL/open/a && curl -sS --fail-with-body -X DELETE $URL/open/@a%2fb";
    for backend in backends() {
        let ended = site.run(backend, &[&rules[..], &["--json"]].concat(), script).end();
        let (json, rule) = (ended.json(), format!("DELETE {host}/open/@a%2Fb"));
        assert_eq!(
            (&json["status"], hint(&ended)),
            (&"blocked".into(), format!("--allow-http '{rule}'"))
        );
        assert!(json["stdout"].as_str().unwrap().contains("no rule allows this request"), "{json}");
        assert!(!site.seen().contains("DELETE"));

        let remedy =
            ["option", "value"].map(|key| json["denials"][0]["remedy"][key].as_str().unwrap());
        assert_eq!(
            site.run(backend, &[&rules[..], &remedy].concat(), script).end().printed(),
            "openopen"
        );
        assert!(site.seen().contains("DELETE /open/@a%2Fb "));
    }
    for backend in backends_with(&[Control::HttpRules, Control::Trace]).take(1) {
        let mut learn = site.as_caller(provebox(&site.lab, &["learn"]));
        learn
            .args(backend.flags())
            .args(rules)
            .args(["-c", &script.replace("$URL", &format!("https://{host}"))]);
        let learned = site.lab.file("learned.toml", learn.end().printed());
        let options = [&rules[..], &["--policy", learned.to_str().unwrap()]].concat();
        assert_eq!(site.run(backend, &options, script).end().printed(), "openopen");
    }
}

#[test]
fn a_repository_can_be_read_and_not_pushed_to() {
    let Some(site) = Site::start("true") else { return };
    let repository = format!("{}/repo.git", site.hosts[0]);
    let rules =
        [format!("GET {repository}/info/refs"), format!("POST {repository}/git-upload-pack")];
    let options = ["--json", "--allow-http", &rules[0], "--allow-http", &rules[1]];
    let script = format!(
        "git clone -q https://me:$TOKEN@{repository} && cd repo && cat file && git push -q origin @:refs/heads/new"
    );
    for backend in backends().take(1) {
        let ended = site.with_secret(backend, &options, &script);
        assert_eq!(hint(&ended), format!("--allow-http 'POST {repository}/git-receive-pack'"));
        assert_eq!(ended.json()["stdout"], "cloned");
        assert_eq!(site.lab.text("out/site/repo.git/refs/heads/new"), None);
    }
}
