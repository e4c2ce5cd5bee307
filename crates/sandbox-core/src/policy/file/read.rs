//! From one file's TOML to the policy that it states.

use std::ffi::OsStr;
use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::keys::{self, Key, Kind, TABLES};
use super::source::Source;
use crate::hosts::{Pattern, RequestRule};
use crate::policy::{Form, PathRule, Place, Supply, Variable};
use crate::text::{show, unknown};
use crate::units::{parse_duration, parse_size};
use crate::{Control, Error, Policy, Secret, plan};

/// In all the files of one policy.
const MAX_RULES: usize = 100_000;

type Value<'a> = Spanned<DeValue<'a>>;

/// What one file says by itself.
#[derive(Default)]
pub(super) struct Stated {
    pub(super) policy: Policy,
    pub(super) extends: Vec<(String, Range<usize>)>,
}

/// `rules` counts those of this file and of the ones read before it.
pub(super) fn read(source: &Source, rules: &mut usize) -> Result<Stated, Error> {
    let top = source.toml()?;
    let mut reader = Reader { source, rules, stated: Stated::default() };
    // A later version explains any key that this one does not know.
    if let Some((key, version)) = Key::find("", "version").zip(top.get("version")) {
        reader.value(key, version)?;
    }
    reader.table("", &top)?;
    Ok(reader.stated)
}

/// Whether `key` can have the value `toml`.
pub(super) fn check(key: &Key, toml: &str) -> Result<(), Error> {
    let source = Source::new(Path::new(""), toml.as_bytes())?;
    let value = DeValue::parse(&source.text).map_err(|error| Error::invalid(error.message()))?;
    let mut reader = Reader { source: &source, rules: &mut 0, stated: Stated::default() };
    match (key.kind, value.get_ref()) {
        (Kind::Set, DeValue::Table(table)) => table.iter().try_for_each(|(name, value)| {
            variable(name.get_ref()).and(reader.scalar(value)).map(drop)
        }),
        _ => reader.item(key.kind, &value),
    }
    .map_err(|error| Error::invalid(format!("{toml}: {error}")))
}

struct Reader<'a> {
    source: &'a Source,
    rules: &'a mut usize,
    stated: Stated,
}

impl Reader<'_> {
    fn table(&mut self, name: &str, table: &DeTable<'_>) -> Result<(), Error> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        for (written, value) in entries {
            let inner = &**written.get_ref();
            match (Key::find(name, inner), value.get_ref()) {
                (Some(key), _) => self.value(key, value)?,
                (None, _) if !name.is_empty() || !TABLES.contains(&inner) => {
                    return Err(self.source.blame(written.span(), keys::unknown(name, inner)));
                }
                (None, DeValue::Table(table)) => self.table(inner, table)?,
                (None, _) => {
                    let problem =
                        format_args!("`{inner}` is a table; put its keys under [{inner}]");
                    return Err(self.source.blame(written.span(), problem));
                }
            }
        }
        Ok(())
    }

    fn value(&mut self, key: &Key, value: &Value<'_>) -> Result<(), Error> {
        let source = self.source;
        let blame = |span, error| source.blame(span, format_args!("{}: {error}", key.name));
        let mut item =
            |item: &Value<'_>| self.item(key.kind, item).map_err(|e| blame(item.span(), e));
        match (key.kind, value.get_ref()) {
            (Kind::Set, DeValue::Table(variables)) => {
                variables.iter().try_for_each(|(name, value)| {
                    self.count()
                        .and(variable(name.get_ref()))
                        .map_err(|e| blame(name.span(), e))?;
                    let text = self.scalar(value).map_err(|error| blame(value.span(), error))?;
                    let now = Variable::Set(text.into());
                    let before =
                        self.stated.policy.env.insert((**name.get_ref()).into(), now.clone());
                    agrees(name.get_ref(), before.as_ref(), &now).map_err(|e| blame(name.span(), e))
                })
            }
            (Kind::Secrets, DeValue::Table(secrets)) => {
                secrets.iter().try_for_each(|(name, value)| self.secret(name, value))
            }
            (kind, DeValue::Array(items)) if kind.is_list() => items.iter().try_for_each(item),
            // One value stands for a list of one.
            _ => item(value),
        }
    }

    /// Reads the table `[secrets.NAME]`. It may have no hosts, for an option or another file to add.
    fn secret(&mut self, name: &Spanned<DeString<'_>>, value: &Value<'_>) -> Result<(), Error> {
        let (source, mut secret) = (self.source, Secret::new(&**name.get_ref()));
        // A mistake here may be the value itself, so the line is not quoted.
        let blame = |span, error| source.site(span).blame_unquoted(error);
        secret.check().map_err(|error| blame(name.span(), error))?;
        let DeValue::Table(table) = value.get_ref() else {
            return Err(blame(value.span(), secret.fault(SECRET_TABLE)));
        };
        for (key, value) in table {
            let items = match value.get_ref() {
                DeValue::Array(items) => &items[..],
                _ => std::slice::from_ref(value),
            };
            for item in items {
                let added = self.count().and_then(|()| {
                    add_to_secret(&mut secret, key.get_ref(), item, source)
                        .map_err(|error| secret.fault(error))
                });
                added.map_err(|error| blame(key.span(), error))?;
            }
        }
        secret.check().map_err(|error| blame(name.span(), error))?;
        self.stated.policy = std::mem::take(&mut self.stated.policy).secret(secret);
        Ok(())
    }

    fn item(&mut self, kind: Kind, item: &Value<'_>) -> Result<(), Error> {
        if kind.is_list() && !matches!(kind, Kind::Extends) {
            self.count()?;
        }
        let (source, scalar) = (self.source, self.scalar(item));
        let word = || text(item).map(|text| text.trim().to_lowercase());
        let place = || text(item).map(|path| Place::written(path, &source.name));
        let path = || place().and_then(|place| check_path(&place.path).map(|()| place));
        let policy = &mut self.stated.policy;
        match kind {
            Kind::Schema => drop(text(item)?),
            Kind::Version => match scalar?.trim() {
                "1" | "1.0" => {}
                _ => return Err(Error::invalid("this provebox reads only version 1")),
            },
            Kind::Extends => self.stated.extends.push((text(item)?.trim().to_owned(), item.span())),
            Kind::Backend => {
                policy.backend = Some(text(item)?.trim().to_owned());
                policy.backend_site = Some(source.site(item.span()));
            }
            Kind::Image => policy.image = Some(text(item)?.trim().to_owned()),
            Kind::Switch(field) => match scalar?.to_lowercase().parse() {
                Ok(is_on) => *field(policy) = Some(is_on),
                Err(_) => return Err(Error::invalid("write true or false")),
            },
            Kind::Waivers => match word()?.parse()? {
                Control::Write => {
                    return Err(Error::invalid("`write` cannot be waived; add to files.write"));
                }
                control => drop(policy.waived.insert(control)),
            },
            Kind::Requirements => policy.required.extend([word()?.parse::<Control>()?]),
            Kind::Directory(field) => *field(policy) = Some(path()?),
            Kind::Rules(verb, form) => {
                let place = path()?;
                if form == Form::Glob {
                    plan::check_glob(&place.path)?;
                }
                policy.paths.push(PathRule { verb, form, place, distance: 0 });
            }
            Kind::Mode => policy.network = Some(word()?.parse()?),
            Kind::Hosts(add) => {
                let host = text(item)?.trim();
                Pattern::parse("the rule", host)?;
                *policy = add(std::mem::take(policy), host.to_owned());
            }
            Kind::Requests => {
                RequestRule::parse("the rule", text(item)?)?;
                policy.openings.allow_http.push(text(item)?.trim().to_owned());
            }
            Kind::Secrets => return Err(Error::invalid(SECRET_TABLE)),
            Kind::Ports(field) => drop(field(policy).insert(number(&scalar?, u16::MAX)?)),
            Kind::Sockets => policy.openings.allow_sockets.push(path()?),
            Kind::Names(add) => {
                let name = variable(text(item)?.trim())?;
                let before = policy.env.get(OsStr::new(name)).cloned();
                *policy = add(std::mem::take(policy), name.to_owned());
                agrees(name, before.as_ref(), &policy.env[OsStr::new(name)])?;
            }
            Kind::Set => return Err(Error::invalid("write a table, like { NAME = \"value\" }")),
            Kind::Time(field) => *field(policy) = Some(parse_duration(&scalar?)?),
            Kind::Size(field) => *field(policy) = Some(parse_size(&scalar?)?),
            Kind::Count(field) => *field(policy) = Some(number(&scalar?, u32::MAX)?.into()),
        }
        Ok(())
    }

    fn count(&mut self) -> Result<(), Error> {
        *self.rules += 1;
        match *self.rules > MAX_RULES {
            true => Err(Error::invalid("more than 100,000 rules; name directories, not each file")),
            false => Ok(()),
        }
    }

    /// A text, or a number or a truth value as it was written.
    fn scalar(&self, value: &Value<'_>) -> Result<String, Error> {
        match value.get_ref() {
            DeValue::String(text) if text.contains('\0') => Err(Error::invalid(NUL)),
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Array(_) => Err(Error::invalid("write one value, not a list")),
            DeValue::Table(_) => Err(Error::invalid("write one value, not a table")),
            _ => Ok(self.source.text[value.span()].replace('_', "")),
        }
    }
}

fn add_to_secret(
    secret: &mut Secret,
    key: &str,
    item: &Value<'_>,
    source: &Source,
) -> Result<(), Error> {
    let supply = match key {
        "hosts" => return text(item).map(|host| _ = secret.hosts.insert(host.trim().into())),
        "headers" => return text(item).map(|name| *secret = secret.clone().header(name.trim())),
        "env" => Supply::Variable(text(item)?.trim().to_owned()),
        "file" => {
            check_path(text(item)?.as_ref())?;
            Supply::File(Place::written(text(item)?, &source.name))
        }
        _ => return Err(Error::invalid(unknown("key", key, ["hosts", "env", "file", "headers"]))),
    };
    match secret.supply.replace(supply) {
        None => Ok(()),
        Some(_) => Err(Error::invalid("it has one value, so give one `env` or one `file`")),
    }
}

const SECRET_TABLE: &str = "write a table [secrets.NAME] with `hosts`, and never the value itself";
const NUL: &str = "this holds a NUL byte; remove it";

fn text<'a>(value: &'a Value<'_>) -> Result<&'a str, Error> {
    match value.get_ref() {
        DeValue::String(text) if text.trim().is_empty() => {
            Err(Error::invalid("this is empty; fill it in, or remove it"))
        }
        DeValue::String(text) if text.contains('\0') => Err(Error::invalid(NUL)),
        DeValue::String(text) => Ok(text),
        other => Err(Error::invalid(format!(
            "write a text in quotes in place of this {}",
            other.type_str()
        ))),
    }
}

fn number<N: std::str::FromStr + Into<u64> + Copy>(text: &str, most: N) -> Result<N, Error> {
    text.trim().parse().ok().filter(|&number: &N| number.into() > 0).ok_or_else(|| {
        Error::invalid(format!("`{}` is not a number from 1 to {}", show(text), most.into()))
    })
}

fn variable(name: &str) -> Result<&str, Error> {
    let problem = match name {
        _ if name.contains('=') => "is no name; give values under [env.set]",
        _ if name.contains('*') => "is a pattern; name each variable",
        _ if name.is_empty() || name.starts_with('$') || name.contains(['\0', ' ', ',']) => {
            "is not a variable's name"
        }
        _ => return Ok(name),
    };
    Err(Error::invalid(format!("`{}` {problem}", show(name))))
}

/// Order never decides, so one file cannot say two things of one variable.
fn agrees(name: &str, before: Option<&Variable>, now: &Variable) -> Result<(), Error> {
    match before.is_none_or(|before| before == now) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "`{}` is in two of pass, unset and set; keep one",
            show(name)
        ))),
    }
}

/// Refuses what looks as if something would expand or trim it: a guard there would guard nothing.
fn check_path(path: &Path) -> Result<(), Error> {
    let text = path.to_string_lossy();
    let problem = match text.as_bytes() {
        [b'$', ..] => "variables are not expanded; write ~ for the home directory",
        [b'~', next, ..] if !std::path::is_separator(char::from(*next)) => {
            "~ stands only for your own home directory, before a /"
        }
        _ if text.starts_with(char::is_whitespace) => "this starts with a blank; remove it",
        _ if text.ends_with(char::is_whitespace) => {
            let problem = "this ends with a blank; remove it, or put / after a name that has one";
            return Err(Error::invalid(problem));
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{problem}, or put ./ before a name that starts so")))
}
