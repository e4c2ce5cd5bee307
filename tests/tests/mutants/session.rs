//! Backends on which single runs hold, and sessions do not.

use std::sync::Arc;

use provebox::backend::async_trait;
use provebox_core::{
    Backend, Control, Inquiry, Launch, Plan, Registry, Running, SpawnError, State, Survey,
    Unavailable, Verdict,
};
use provebox_probes::Probes;

use crate::{Edit, Mutant, landlock, remove_landlock};

/// `landlock`, with its recipe edited only for a session's server, which alone has no arguments.
struct Lenient([Mutant; 2]);

#[async_trait]
impl Backend for Lenient {
    fn name(&self) -> &str {
        "lenient"
    }

    async fn survey(&self, inquiry: &Inquiry) -> Result<Survey, Unavailable> {
        self.0[0].survey(inquiry).await
    }

    fn describe(&self, _: &Plan) -> String {
        String::new()
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        self.0[usize::from(launch.args.is_empty())].spawn(plan, launch).await
    }
}

/// The verdict on `session`, given that `control` is proved for single runs.
async fn verdict(control: Control, edit: Edit) -> Option<Verdict> {
    let original = landlock::original().await?;
    let edits: [Edit; 2] = [|_, _| {}, edit];
    let mut registry = Registry::new(Arc::new(Probes));
    registry.register(Box::new(Lenient(edits.map(|edit| Mutant {
        original,
        claims: vec![control],
        edit,
    }))));
    let mut inquiry = Inquiry::default();
    inquiry.session = true;
    let certificate =
        registry.report("lenient", &inquiry, None, true).await.unwrap().certificate.unwrap();
    assert_eq!(certificate.verdict(control).state, State::Proved);
    Some(certificate.verdict(Control::Session).clone())
}

#[tokio::test]
async fn a_later_command_must_be_confined() {
    let Some(sound) = verdict(Control::Read, |_, _| {}).await else { return };
    assert_eq!(sound.state, State::Proved, "{}", sound.detail);
    let Verdict { state, detail, .. } =
        verdict(Control::Read, |_, recipe| remove_landlock(recipe)).await.unwrap();
    assert!(state == State::Failed && detail.contains("read, hidden file"), "{detail}");
}
