//! The JSON Schema of a policy file. Only tests are built with it; `cargo xtask codegen` writes it.

use std::path::Path;

use serde_json::{Value, json};

use super::keys::{KEYS, Kind, TABLES, split};
use crate::Control;
use crate::policy::Profile;

fn schema() -> Value {
    let table = || json!({ "type": "object", "additionalProperties": false, "properties": {} });
    let mut top = table();
    top["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    top["title"] = "provebox policy".into();
    for name in TABLES {
        top["properties"][name] = table();
    }
    for key in KEYS {
        let mut value = match item(key.kind) {
            item if key.kind.is_list() => {
                json!({ "anyOf": [{ "type": "array", "items": item }, item] })
            }
            item => item,
        };
        value["description"] = key.about.into();
        match split(key.name) {
            ("", name) => top["properties"][name] = value,
            (table, name) => top["properties"][table]["properties"][name] = value,
        }
    }
    top
}

fn item(kind: Kind) -> Value {
    let text = json!({ "type": "string", "minLength": 1 });
    match kind {
        Kind::Version => json!({ "const": 1 }),
        Kind::Extends => json!({ "type": "string", "examples": Profile::ALL.map(Profile::name) }),
        Kind::Backend => json!({
            "type": "string",
            "examples": ["auto", "unshare", "bwrap", "landlock", "docker", "seatbelt"],
        }),
        Kind::Switch(_) => json!({ "type": "boolean" }),
        Kind::Waivers => {
            let waivable = Control::ALL.iter().filter(|&&control| control != Control::Write);
            json!({ "enum": waivable.collect::<Vec<_>>() })
        }
        Kind::Requirements => json!({ "enum": Control::ALL }),
        Kind::Mode => json!({ "enum": ["none", "loopback", "open"] }),
        Kind::Ports(_) => json!({ "type": "integer", "minimum": 1, "maximum": u16::MAX }),
        Kind::Set => json!({
            "type": "object",
            "additionalProperties": { "type": ["string", "number", "boolean"] },
        }),
        Kind::Secrets => {
            let texts = json!({ "anyOf": [{ "type": "array", "items": text }, text] });
            let keys = json!({ "hosts": texts, "env": text, "file": text, "headers": texts });
            let one =
                json!({ "type": "object", "additionalProperties": false, "properties": keys });
            json!({ "type": "object", "additionalProperties": one })
        }
        Kind::Time(_) => json!({ "type": ["string", "number"], "exclusiveMinimum": 0 }),
        Kind::Size(_) => json!({ "type": ["string", "integer"], "minimum": 1 }),
        Kind::Count(_) => json!({ "type": "integer", "minimum": 1 }),
        Kind::Schema | Kind::Image | Kind::Directory(_) | Kind::Rules(..) => text,
        Kind::Hosts(_) | Kind::Requests | Kind::Sockets | Kind::Names(_) => text,
    }
}

#[test]
fn the_published_schema_is_current() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/policy.schema.json");
    if std::env::var_os("PROVEBOX_CODEGEN").is_some() {
        std::fs::write(&file, format!("{:#}\n", schema())).unwrap();
    }
    let published: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert!(published == schema(), "the schema is out of date; run `cargo xtask codegen`");
}
