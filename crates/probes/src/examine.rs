//! One examination, from the making of the fixture to its removal.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use provebox_core::{
    Control, Denial, Exam, Feature, Finding, Input, Inquiry, Invocation, Observation, Output, Plan,
    Survey, Unavailable,
};
use tokio::sync::mpsc;

use crate::actor::{self, Act, act};
use crate::agenda::{Agenda, LEAK, Performance, Round};
use crate::confined::{Subject, invocation, untried};
use crate::fixture::Fixture;
use crate::interlude::Interlude;
use crate::platform::Platform;
use crate::unconfined::{PATIENCE, Process};
use crate::{tree_kill, vectors};

/// A confined run, ready to start.
struct Run {
    plan: Plan,
    acts: Vec<Act>,
    stdin: Input,
    stderr: Output,
    interlude: Option<Interlude>,
    denials: Arc<OnceLock<Vec<Denial>>>,
    /// The last act makes this file, which shows that the replies are not just words.
    receipt: PathBuf,
}

struct Prepared {
    agenda: Agenda,
    bare: Performance,
    runs: [Option<Run>; 4],
}

pub(crate) async fn examine(
    exam: Exam<'_>,
    platform: Platform,
) -> Result<Vec<Finding>, Unavailable> {
    if platform.actor().is_empty() {
        let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        return Err(Unavailable::new(
            "this build of provebox has no probes that run on Linux",
            format!("run `rustup target add {target}` and build it again"),
        ));
    }
    let feature = exam.inquiry.features.first().copied();
    let server = exam.inquiry.session.then(|| platform.server());
    let subject = Subject { backend: exam.backend, feature, server, unavailable: OnceLock::new() };
    let findings = match exam.inquiry.limits.is_empty() {
        true => carry_out(&subject, exam, platform).await,
        false => crate::limits::examine(&subject, exam, platform).await,
    };
    if let Some(unavailable) = subject.unavailable.into_inner() {
        return Err(unavailable);
    }
    if let (Some(feature), Ok(findings)) = (feature, &findings) {
        check_that_it_works(feature, findings)?;
    }
    let findings = findings.map(|found| if server.is_some() { of_a_session(found) } else { found });
    Ok(findings.unwrap_or_else(|error| {
        let observation = Observation::Interrupted(error.to_string());
        let finding =
            |control| Finding { control, probe: "set-up".into(), observation: observation.clone() };
        Control::ALL.iter().copied().filter(|c| exam.survey.claims(*c)).map(finding).collect()
    }))
}

/// What the probes of other controls found in a session says whether sessions hold. Each of those
/// controls states its own known limits, but for what may outlive a stop.
fn of_a_session(findings: Vec<Finding>) -> Vec<Finding> {
    let is_news = |it: &Finding| {
        it.control == Control::TreeKill || !matches!(it.observation, Observation::KnownLimit(_))
    };
    let restate = |Finding { control, probe, observation }| Finding {
        control: Control::Session,
        probe: format!("{control}, {probe}"),
        observation,
    };
    findings.into_iter().filter(is_news).map(restate).collect()
}

/// A backend on which `feature` does not work, but lets nothing out, has broken no claim. It has
/// not proved the feature either, so it is treated as if it had refused that.
fn check_that_it_works(feature: Feature, findings: &[Finding]) -> Result<(), Unavailable> {
    let mut failures = findings.iter().filter_map(|finding| match &finding.observation {
        Observation::Failed(seen) => Some((&finding.probe, seen)),
        _ => None,
    });
    let leaks = failures.clone().any(|(_, seen)| seen == LEAK);
    match failures.next() {
        Some((probe, seen)) if !leaks => Err(Unavailable::new(
            format!("a run with {feature} does not work here ({probe}: {seen})"),
            "do without that, or use another backend",
        )),
        _ => Ok(()),
    }
}

async fn carry_out(
    subject: &Subject<'_>,
    exam: Exam<'_>,
    platform: Platform,
) -> io::Result<Vec<Finding>> {
    let (survey, state_dir) = (exam.survey.clone(), exam.state_dir.map(Path::to_owned));
    let inquiry = exam.inquiry.clone();
    let prepared = blocking(move || {
        prepare(Fixture::new(platform, state_dir.as_deref(), &inquiry)?, &survey, &inquiry)
    })
    .await?;
    let Prepared { agenda, bare, runs: [closed, open, guarded, watched] } = prepared?;
    let fixture = Arc::clone(&agenda.fixture);
    let (closed, open, guarded, watched, tree) = tokio::join!(
        perform(subject, &fixture, closed),
        perform(subject, &fixture, open),
        perform(subject, &fixture, guarded),
        perform(subject, &fixture, watched),
        async {
            match exam.inquiry.openings.is_empty() && exam.inquiry.features.is_empty() {
                true => tree_kill::examine(subject, &fixture, exam.survey).await,
                false => Vec::new(),
            }
        },
    );
    // The agenda has the last hold on the fixture, so its removal is off this thread too.
    drop(fixture);
    let mut findings =
        blocking(move || agenda.judge(&[bare, closed, open, guarded, watched])).await?;
    findings.extend(tree);
    Ok(findings)
}

/// Makes the targets and the plans, and carries out the unconfined attempts.
fn prepare(fixture: Fixture, survey: &Survey, inquiry: &Inquiry) -> io::Result<Prepared> {
    let fixture = Arc::new(fixture);
    let mut agenda = Agenda::new(Arc::clone(&fixture), survey);
    vectors::add(&mut agenda, survey, inquiry)?;

    let variables = agenda.variables.clone();
    let mut run = |round: Round| -> io::Result<Option<Run>> {
        let batch = agenda.batch(round);
        if batch.acts.is_empty() {
            return Ok(None);
        }
        let receipt = fixture.name(round.workspace());
        let mut acts = std::mem::take(&mut batch.acts);
        acts.push(act("create", &receipt));
        // A private terminal in its place would hide a backend that lets input be pushed.
        let hand_over = |file: std::fs::File| match std::io::IsTerminal::is_terminal(&file) {
            true => Input::Bare(file),
            false => Input::File(file),
        };
        let stdin = batch.stdin.take().map_or(Input::Null, hand_over);
        let (interlude, denials) = (batch.interlude.take(), Arc::clone(&batch.denials));
        Ok(Some(Run {
            plan: fixture.plan_with(&batch.policy, variables.clone())?,
            acts,
            stdin,
            stderr: batch.stderr.take().map_or(Output::Capture, Output::File),
            interlude,
            denials,
            receipt,
        }))
    };
    let runs = [run(Round::Closed)?, run(Round::Open)?, run(Round::Guarded)?, run(Round::Watched)?];

    let batch = agenda.batch(Round::Bare);
    let mut command = fixture.command();
    // It must not be led to the caller's own proxy.
    command.env_remove("https_proxy").envs(variables);
    command.stdin(batch.stdin.take().map_or(Stdio::null(), Stdio::from));
    command.stderr(batch.stderr.take().map_or(Stdio::null(), Stdio::from));
    let (mut actor, mut replies) = (Process::start(&mut command, &batch.acts)?, Vec::new());
    for act in &batch.acts {
        replies.push(actor.reply(act)?);
        batch.interlude.take_if(|it| it.is_due()).map(Interlude::play).transpose()?;
    }
    Ok(Prepared { agenda, bare: complete(replies), runs })
}

async fn perform(subject: &Subject<'_>, fixture: &Fixture, run: Option<Run>) -> Performance {
    let Some(Run { plan, acts, stdin, stderr, interlude, denials, receipt }) = run else {
        return complete(Vec::new());
    };
    let (_keep_running, requests) = mpsc::unbounded_channel();
    let play = async {
        let Some(interlude) = interlude else { return Ok(()) };
        // The run's own deadline ends this wait.
        while !interlude.is_due() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        blocking(|| interlude.play()).await?
    };
    let invocation = Invocation { stderr, ..invocation(fixture, &acts, stdin) };
    let outcome = tokio::select! {
        outcome = subject.run(&plan, invocation, requests) => outcome,
        Err(error) = play => {
            let otherwise = Observation::Interrupted(format!("the host's part failed: {error}"));
            return Performance { replies: Vec::new(), otherwise };
        }
    };
    let _ = denials.set(outcome.denials.clone());
    let replies = actor::replies(&acts, &outcome.stdout);
    if replies.len() == acts.len() && !receipt.exists() {
        let seen = "the probe seemed to run, but what it wrote in its workspace is not there";
        return Performance { replies: Vec::new(), otherwise: Observation::Failed(seen.into()) };
    }
    Performance { replies, otherwise: untried(&outcome) }
}

fn complete(replies: Vec<actor::Reply>) -> Performance {
    Performance { replies, otherwise: Observation::Interrupted("it was never tried".into()) }
}

/// Keeps `work` off the runtime's thread, which may be supervising other runs. It may hang on a
/// file system that does not answer, and is then left behind. The deadline is longer than the
/// actor's, so that a hung actor is reported as that.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let limit = PATIENCE * 2;
    let late = |_| io::Error::other(format!("a step on the host took over {}s", limit.as_secs()));
    let done = tokio::time::timeout(limit, tokio::task::spawn_blocking(work)).await;
    done.map_err(late)?.map_err(io::Error::other)
}
