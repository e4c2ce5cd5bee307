//! Keeping certificates, in the process and in the state directory.
//!
//! A cache that is damaged, foreign or unwritable means probing again: never trust, never an error.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Certificate, Exam, State, Suite, Verdict, judge, key::key};
use crate::{Control, Inquiry, Unavailable, host};

/// How long to wait for another process's probes before running our own.
const PATIENCE: Duration = Duration::from_secs(60);
/// Each build, boot and container adds files; only the newest are kept.
const KEPT_FILES: usize = 64;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The verdicts that the probes reached. Unverified controls are left out.
type Decided = Result<BTreeMap<Control, Verdict>, Unavailable>;

/// One backend's certificates in this process, by key.
#[derive(Default)]
pub(crate) struct Memory(Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Option<Decided>>>>>);

#[derive(Serialize, Deserialize)]
struct Record {
    key: String,
    decided: Decided,
}

/// The certificate for `exam`: a kept one if that decides all of `wanted`, or else a new one.
/// With no `wanted`, always a new one. Of the limits and the openings it decides only those that
/// were asked about.
pub(crate) async fn certificate(
    suite: &dyn Suite,
    memory: &Memory,
    exam: Exam<'_>,
    wanted: Option<&BTreeSet<Control>>,
) -> Result<Certificate, Unavailable> {
    let (key, claims) = (key(&exam), &exam.survey.claims);
    let is_fresh = wanted.is_none();
    let others = wanted.unwrap_or(claims).intersection(claims).copied();
    let others = others.filter(|control| !is_on_demand(control)).collect();
    let limits: BTreeSet<Control> = exam.inquiry.limits.intersection(claims).copied().collect();

    let part = Part { key: key.clone(), needed: others, is_fresh };
    let mut verdicts = part.verdicts(suite, memory, exam).await?;
    if !limits.is_empty() {
        let key = format!("{key}limits {:?}\n", exam.survey.means);
        verdicts
            .extend(Part { key, needed: limits, is_fresh }.verdicts(suite, memory, exam).await?);
    }
    let needed: BTreeSet<Control> = exam.inquiry.openings.intersection(claims).copied().collect();
    if !needed.is_empty() {
        let part = Part { key: format!("{key}openings\n"), needed, is_fresh };
        verdicts.extend(part.verdicts(suite, memory, exam).await?);
    }
    Ok(Certificate::new(exam.survey, |control| {
        let detail = || "it is probed when a policy needs it".to_owned();
        verdicts
            .remove(&control)
            .unwrap_or_else(|| Verdict { state: State::Unverified, detail: detail() })
    }))
}

fn is_on_demand(control: &Control) -> bool {
    Control::LIMITS.contains(control) || Control::OPENINGS.contains(control)
}

/// What is kept in one file: the limits or the openings, each probed when first needed, or all the
/// rest at once.
struct Part {
    key: String,
    needed: BTreeSet<Control>,
    is_fresh: bool,
}

impl Part {
    async fn verdicts(self, suite: &dyn Suite, memory: &Memory, exam: Exam<'_>) -> Decided {
        let Part { key, needed, is_fresh } = self;
        let settles = |decided: &Decided| {
            let has_all = |kept: &BTreeMap<_, _>| needed.iter().all(|c| kept.contains_key(c));
            !is_fresh && decided.as_ref().map_or(true, has_all)
        };
        let slot = {
            let mut slots = memory.0.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(slots.entry(key.clone()).or_default())
        };
        let mut slot = slot.lock().await;
        let file = exam.state_dir.map(|dir| file_for(dir, &key));
        let load = || load(file.as_deref()?, &key);

        let mut kept = slot.clone().filter(settles).or_else(|| load().filter(settles));
        let mut _turn = None;
        if kept.is_none() {
            _turn = take_turn(file.as_deref()).await;
            kept = load().or(slot.clone());
        }
        if let Some(decided) = kept.clone().filter(settles) {
            tracing::debug!(backend = exam.backend.name(), "using the kept certificate");
            return slot.insert(decided).clone();
        }

        let mut known = kept.and_then(Result::ok).unwrap_or_default();
        known.retain(|control, _| is_on_demand(control) && !(is_fresh && needed.contains(control)));
        let unknown = |family: &[Control]| {
            family
                .iter()
                .copied()
                .filter(|c| needed.contains(c) && !known.contains_key(c))
                .collect()
        };
        let (limits, openings) = (unknown(Control::LIMITS), unknown(Control::OPENINGS));
        let inquiry = &Inquiry { limits, openings, ..exam.inquiry.clone() };
        let mut probed: Vec<Control> = inquiry.limits.union(&inquiry.openings).copied().collect();
        if probed.is_empty() {
            probed.extend(exam.survey.claims.iter().filter(|c| !is_on_demand(c)));
        }
        tracing::debug!(backend = exam.backend.name(), "running the escape probes");
        let fresh = suite.examine(Exam { inquiry, ..exam }).await.map(|found| {
            known.extend(probed.into_iter().map(|control| (control, judge(control, &found))));
            known
        });
        let decided = fresh.clone().map(|mut verdicts| {
            verdicts.retain(|_, verdict| verdict.state != State::Unverified);
            verdicts
        });
        let record = Record { key, decided };
        if let Some(Err(error)) = file.map(|file| store(&file, &record)) {
            tracing::debug!(%error, "the certificate could not be kept");
        }
        *slot = Some(record.decided);
        fresh
    }
}

fn file_for(state_dir: &Path, key: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    state_dir.join(format!("certificates/{:016x}.json", hasher.finish()))
}

fn open(path: &Path, options: &mut fs::OpenOptions, _mode: u32) -> io::Result<File> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
        options.mode(_mode).custom_flags(flags.bits() as i32);
    }
    options.open(path)
}

fn load(path: &Path, key: &str) -> Option<Decided> {
    let file = open(path, File::options().read(true), 0).ok()?;
    let metadata = file.metadata().ok().filter(|file| file.is_file() && host::is_ours(file))?;
    let mut bytes = Vec::with_capacity(metadata.len().min(MAX_FILE_BYTES) as usize + 1);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let record: Record = serde_json::from_slice(&bytes).ok()?;
    (record.key == key).then_some(record.decided)
}

fn store(path: &Path, record: &Record) -> io::Result<()> {
    let draft = path.with_extension(format!("{:x}", fastrand::u64(..)));
    let written = open(&draft, File::options().write(true).create_new(true), 0o600)
        .and_then(|mut file| file.write_all(&serde_json::to_vec(record)?))
        .and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(draft);
    }
    let entries = path.parent().map(fs::read_dir).transpose()?.into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    files.sort();
    for (_, old) in files.iter().rev().skip(KEPT_FILES) {
        let _ = fs::remove_file(old);
    }
    written
}

/// Waits until no other process is making the certificate at `path`, and makes them wait for us.
async fn take_turn(path: Option<&Path>) -> Option<File> {
    host::make_private_dir(path?.parent()?, true).ok()?;
    // Write-only, so that a sandboxed command, which can only read here, cannot hold the lock.
    let file =
        open(&path?.with_extension("lock"), File::options().append(true).create(true), 0o200)
            .ok()?;
    if file.try_lock().is_ok() {
        return Some(file);
    }
    let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file));
    tokio::time::timeout(PATIENCE, locked).await.ok()?.ok()?.ok()
}
