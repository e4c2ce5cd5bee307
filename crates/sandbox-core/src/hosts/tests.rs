use std::net::{Ipv4Addr, Ipv6Addr};

use super::*;

fn rules(allowed: &str, denied: &str) -> HostRules {
    let list = |text: &str| {
        text.split_whitespace().map(|rule| Pattern::parse("--flag", rule).unwrap()).collect()
    };
    HostRules { allowed: list(allowed), denied: list(denied), judge: None }
}

#[test]
fn spellings_have_one_normal_form() {
    let cases = [
        ("example.com", "EXAMPLE.Com example.com. ｅｘａｍｐｌｅ。com exam\u{ad}ple.com"),
        ("xn--bcher-kva.example", "bücher.example BÜCHER.example. XN--BCHER-KVA.example"),
        ("127.0.0.1", "127.1 0x7f.1 2130706433 0X7F000001 127.0.0.1. ::ffff:7f00:1 １２７.0.0.1"),
        ("[::1]", "::1 [0:0:0:0:0:0:0:1] [::0001]"),
        ("1e100.example", "1E100.example"),
    ];
    for (normal, spellings) in cases {
        for spelling in spellings.split(' ') {
            assert_eq!(Name::parse(spelling).unwrap().to_string(), normal, "{spelling}");
        }
    }
}

#[test]
fn what_is_ambiguous_is_refused() {
    let long = "a".repeat(64);
    let bad = "|.|a..b|.a|a..|a b|a\0b|a\nb|a%2eb|a\\b|a@b|a/b|a／b|a：1|0177.0.0.1|127.0.0.01|\
               1.2.3.4.5|1.2.3.256|256.1|4294967296|a.1|a.0x1|0x|[::1|[1.2.3.4]|fe80::1%eth0|\u{ad}";
    for text in bad.split('|').chain([&*long]) {
        assert!(Name::parse(text).is_err(), "{text:?}");
    }
    for text in ["a", "a:", "a:0", "a:+1", "a:65536", "::1:80", "[::1]80", "a:1:2"] {
        assert!(Target::parse(text, None).is_err(), "{text:?}");
    }
}

#[test]
fn a_bad_rule_says_what_to_write() {
    let cases = [
        ("https://Example.com/a?b", "write --flag example.com"),
        ("http://me:hunter2@example.com:8080", "write --flag example.com:8080"),
        ("example.com/", "write --flag example.com"),
        (".example.com", "write --flag '*.example.com'"),
        ("example.com:99999", "99999: the port must be"),
        ("10.0.0.0/8", "range of addresses cannot be a rule; write --flag HOST"),
        ("8080", "--allow-port"),
        ("*", "--net open"),
        ("a*.example.com", "wildcard"),
        ("*.10.0.0.1", "no subdomains"),
        ("a.example,b.example", "rule of its own"),
        ("", "empty"),
    ];
    for (text, words) in cases {
        let error = Pattern::parse("--flag", text).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn names_and_ports_are_matched() {
    let rules = rules("a.example *.b.example c.example:22 ::1", "x.b.example y.b.example:80");
    let cases = [
        ("a.example:80 A.example.:443 m.b.example:443 m.n.b.example:80 c.example:22", "Allowed"),
        ("[::1]:80 y.b.example:443 m.x.b.example:80", "Allowed"),
        ("a.example:22 m.a.example:80 b.example:80 xb.example:80 c.example:80", "Unlisted"),
        ("a.example.test:80 m.b.example.test:80 127.0.0.1:80", "Unlisted"),
        ("x.b.example:80 X.b.example.:22 y.b.example:80", "Denied"),
    ];
    for (targets, expected) in cases {
        for target in targets.split(' ') {
            let ruling = format!("{:?}", rules.rule_on(&Target::parse(target, None).unwrap()));
            assert!(ruling.starts_with(expected), "{target}: {ruling}");
        }
    }
}

#[test]
fn an_address_that_is_not_public_needs_its_own_rule() {
    let on = |rules: &HostRules, address: &str| rules.rule_on_address(address.parse().unwrap(), 80);
    let plain = rules("a.example", "192.0.2.9");
    let inner = "0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 224.0.0.1 \
                 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: \
                 2001::1 fd00::1 fe80::1 fec0::1 ff02::1";
    for address in inner.split_whitespace() {
        assert_eq!(on(&plain, address), Ruling::Unlisted, "{address}");
    }
    for address in ["192.0.2.1", "172.32.0.1", "100.128.0.1", "2001:db8::1", "64:ff9b::c000:201"] {
        assert_eq!(on(&plain, address), Ruling::Allowed, "{address}");
    }
    for address in ["192.0.2.9", "::ffff:192.0.2.9", "64:ff9b::c000:209"] {
        assert_eq!(on(&plain, address), Ruling::Denied("192.0.2.9".into()), "{address}");
    }
    let named = rules("localhost 10.0.0.1 10.0.0.2:22", "");
    let allowed = ["127.0.0.1", "::1", "10.0.0.1", "10.0.0.2", "0.0.0.0"]
        .map(|address| on(&named, address) == Ruling::Allowed);
    assert_eq!(allowed, [true, true, true, false, false]);
}

#[test]
fn whatever_is_accepted_is_in_normal_form_and_inert() {
    let pieces: Vec<&str> =
        "a B 0 1 07 0x 255 256 . . . : :: [ ] * *. - _ xn-- ü ß 。 １ % / @ \\ \0 \u{200d} ffff"
            .split(' ')
            .collect();
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(6), 0);
    for _ in 0..20_000 {
        let text: String = (0..rng.usize(..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        if let Ok(name) = Name::parse(&text) {
            accepted += 1;
            let shown = name.to_string();
            assert_eq!(Name::parse(&shown).as_ref(), Ok(&name), "{text:?}");
            let is_inert =
                |c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '-' | '_' | ':' | '[' | ']');
            assert!(shown.chars().all(is_inert), "{text:?}");
            let target = Target { name, port: rng.u16(1..) };
            assert_eq!(Target::parse(&target.to_string(), None), Ok(target), "{text:?}");
        }
        if let Ok(pattern) = Pattern::parse("", &text) {
            assert_eq!(Pattern::parse("", &pattern.to_string()), Ok(pattern), "{text:?}");
        }
    }
    assert!(accepted > 1000, "{accepted}");
}

#[test]
fn no_spelling_of_an_address_gets_past_its_deny_rule() {
    let mut rng = fastrand::Rng::with_seed(6);
    for _ in 0..2000 {
        let address = Ipv4Addr::from_bits(rng.u32(..));
        let (bits, [a, b, c, d]) = (address.to_bits(), address.octets());
        let mapped: Ipv6Addr = address.to_ipv6_mapped();
        let rules = rules(&address.to_string(), &address.to_string());
        for spelling in [
            format!("{bits}"),
            format!("{bits:#x}"),
            format!("{a}.{}", bits & 0xff_ffff),
            format!("{a:#x}.{b}.{}.", bits & 0xffff),
            format!("[{mapped}]"),
            format!("[0:0::FFFF:{a:02x}{b:02x}:{c:02x}{d:02x}]"),
        ] {
            let ruling = rules.rule_on(&Target::parse(&spelling, Some(80)).unwrap());
            assert_eq!(ruling, Ruling::Denied(address.to_string()), "{spelling}");
        }
    }
}
