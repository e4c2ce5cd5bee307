//! What is refused before anything runs, and what `explain` shows.

use super::*;

#[test]
fn a_mistake_is_named_and_never_quotes_the_value() {
    let lab = Lab::default();
    std::os::unix::fs::symlink(lab.file("home/key", TOKEN), lab.ws.join("link")).unwrap();
    for name in ["link", "absent"] {
        lab.file(
            format!("ws/{name}.toml"),
            format!("secrets.B = {{ hosts = 'a.test', file = '{name}' }}"),
        );
    }
    let rule = "--allow-http=GET,HEAD\u{2003}localhost:1/**";
    for (options, expected) in [
        ("--secret UNSET@a.test", "UNSET is not set"),
        ("--secret EMPTY@a.test", "it is empty"),
        ("--secret TOKEN", "TOKEN@HOST"),
        ("--secret TOKEN@https://a.test/v1", "write the host a.test"),
        (&format!("--secret TOKEN={TOKEN}@a.test"), "no value"),
        (&format!("--secret ghp_{}@a.test", &TOKEN[4..]), "no value"),
        ("--secret PlainWord7@a.test", "no value"),
        ("--secret SAME@a.test", "LANG holds the value"),
        ("--secret TOKEN@localhost:1 --allow-port 1", "reaches directly"),
        ("--secret TOKEN@a.test --env TOKEN", "TOKEN is a secret"),
        ("--secret TOKEN@a.test --env COPY", "COPY holds the value"),
        (&format!("--secret TOKEN@a.test -- touch ran {TOKEN}"), "expand $TOKEN itself"),
        ("--secret TOKEN@a.test --net open", "goes round"),
        ("--policy link.toml", "a sandboxed command could have made"),
        ("--policy absent.toml", "cannot read"),
        ("--allow-http a.test/**", "names no method"),
        (&format!("{rule} --allow-port 1"), "reaches directly"),
        (&format!("{rule} --net loopback"), "reaches directly"),
    ] {
        for backend in backends().take(1) {
            let mut command = run(&lab, backend, &Vec::from_iter(options.split(' ')));
            command.args(if options.contains(" -- ") { &[][..] } else { &["--", "touch", "ran"] });
            command.env("WORD", "PlainWord7").env("SAME", "C.UTF-8").env("LANG", "C.UTF-8");
            let ended = command.env("TOKEN", TOKEN).env("COPY", TOKEN).env("EMPTY", "").end();
            ended.refused(&[expected]);
            assert!(
                !ended.stderr.contains(&TOKEN[4..]) && lab.text("ws/ran").is_none(),
                "{ended:?}"
            );
        }
    }
}

#[test]
fn explain_names_the_secret_and_the_rules() {
    let lab = Lab::default();
    let explain = |more: &[&str]| {
        let mut command =
            provebox(&lab, &["explain", "--secret", "TOKEN@a.test", "--allow-http", "GET b.test/"]);
        command.args(more).env("TOKEN", TOKEN).end()
    };
    let (text, json) = (explain(&[]), explain(&["--json"]));
    assert!(
        text.stdout.contains("TOKEN@a.test") && text.stdout.contains("'GET b.test/'"),
        "{text:?}"
    );
    assert_eq!(json.json()["secrets"]["TOKEN"]["hosts"][0], "a.test");
    assert!(!format!("{text:?}{json:?}").contains(&TOKEN[4..]));
}

#[test]
fn the_callers_roots_cannot_be_changed_and_only_their_certificates_are_shown() {
    let Some(site) = Site::start("true") else { return };
    let both = ["out/ca.key", "out/ca.pem"].map(|name| site.lab.text(name).unwrap()).concat();
    let roots = site.lab.file("ws/roots.pem", &both);
    let script = format!("! echo >> {roots:?} && grep -c BEGIN $SSL_CERT_FILE && {CURL} $URL/page");
    for backend in backends() {
        let mut command =
            site.run(backend, &["--secret", &format!("TOKEN@{}", site.hosts[0])], &script);
        assert_eq!(command.env("SSL_CERT_FILE", &roots).end().printed(), "2\nserved");
        assert_eq!(site.lab.text("ws/roots.pem").as_ref(), Some(&both));
        let mut planting = site.run(backend, &["--secret=TOKEN@a.test"], "mkdir $OLDPWD/certs");
        planting.env("SSL_CERT_DIR", "certs").end();
        assert!(!site.lab.ws.join("certs").exists());
        command.env("SSL_CERT_FILE", "absent").end().refused(&["$SSL_CERT_FILE", "absent"]);
    }
}

#[test]
fn a_file_of_roots_is_read_as_people_save_it_or_else_refused_by_name() {
    let Some(site) = Site::start("true") else { return };
    let authority = site.lab.text("out/ca.pem").unwrap();
    let marked = site.lab.file("out/marked.pem", format!("\u{feff}{authority}"));
    let other = site.lab.file("out/other.pem", authority.replace(" CERT", " TRUSTED CERT"));
    for backend in backends().take(1) {
        let secret = format!("--secret=TOKEN@{}", site.hosts[0]);
        let mut command = site.run(backend, &[&secret], &format!("{CURL} $URL/page"));
        assert_eq!(command.env("SSL_CERT_FILE", &marked).end().printed(), "served");
        command.env("SSL_CERT_FILE", &other).end().refused(&["other.pem", "openssl x509"]);
    }
}
