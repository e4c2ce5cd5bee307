//! How long certification waits for a backend, for the probes and for other examiners.
//!
//! The probes have shorter deadlines for their own steps. These catch whatever is left.

use std::time::Duration;

use tokio::time::timeout;

use super::{Exam, Finding, Observation, Suite};
use crate::{Backend, Control, Flag, Inquiry, Survey, Unavailable};

/// For another thread or process that is running the same probes. After it, we run them too.
pub(super) const TURN: Duration = Duration::from_secs(60);
/// For a survey, in which a container engine may have to import an image.
const SURVEY: Duration = Duration::from_secs(120);
/// For one call of [`Suite::examine`].
const EXAMINATION: Duration = Duration::from_secs(300);

const NO_TLS: &str = "this build has no TLS; turn on provebox's Cargo feature `secrets`";

/// What `backend` claims. One that does not answer is unavailable.
pub(crate) async fn survey(
    suite: &dyn Suite,
    backend: &dyn Backend,
    inquiry: &Inquiry,
) -> Result<Survey, Unavailable> {
    let survey = survey_within(SURVEY, backend, inquiry).await?;
    let session = (!survey.lacks.contains_key(&Control::Session)).then_some(Control::Session);
    // The proxy gives these two, and needs only that nothing goes round it.
    let lack = match survey.lacks.get(&Control::Egress) {
        _ if !survey.claims(Control::Egress) && !survey.lacks.contains_key(&Control::Egress) => {
            return Ok(survey.claim(session));
        }
        _ if !suite.opens_tls() => Some(NO_TLS.to_owned()),
        why => why.cloned(),
    };
    let add = |survey: Survey, control| match &lack {
        _ if survey.lacks.contains_key(&control) => survey,
        Some(why) => survey.lack(control, why),
        None => survey.claim([control]),
    };
    Ok([Control::Secrets, Control::HttpRules].into_iter().fold(survey.claim(session), add))
}

/// What `suite` finds. If it does not finish, every claim stays unverified.
pub(super) async fn examine(
    suite: &dyn Suite,
    exam: Exam<'_>,
) -> Result<Vec<Finding>, Unavailable> {
    examine_within(EXAMINATION, suite, exam).await
}

async fn survey_within(
    limit: Duration,
    backend: &dyn Backend,
    inquiry: &Inquiry,
) -> Result<Survey, Unavailable> {
    timeout(limit, backend.survey(inquiry)).await.unwrap_or_else(|_| {
        let cause = format!("it did not say in {}s what it offers", limit.as_secs());
        Err(Unavailable::new(
            cause,
            format!("try again, or name another backend with {}", Flag::Backend),
        ))
    })
}

async fn examine_within(
    limit: Duration,
    suite: &dyn Suite,
    exam: Exam<'_>,
) -> Result<Vec<Finding>, Unavailable> {
    timeout(limit, suite.examine(exam)).await.unwrap_or_else(|_| {
        let late = Observation::Interrupted(format!("they did not finish in {}s", limit.as_secs()));
        let finding =
            |&control| Finding { control, probe: "the probes".into(), observation: late.clone() };
        Ok(exam.survey.claims.iter().map(finding).collect())
    })
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::super::{State, judge};
    use super::*;
    use crate::{Launch, Plan, Running, SpawnError};

    /// A backend and a suite that never answer.
    struct Stuck;

    #[async_trait::async_trait]
    impl Backend for Stuck {
        fn name(&self) -> &str {
            "stuck"
        }

        async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
            pending().await
        }

        fn describe(&self, _: &Plan) -> String {
            String::new()
        }

        async fn spawn(&self, _: &Plan, _: Launch) -> Result<Box<dyn Running>, SpawnError> {
            pending().await
        }
    }

    #[async_trait::async_trait]
    impl Suite for Stuck {
        fn build(&self) -> &str {
            ""
        }

        async fn examine(&self, _: Exam<'_>) -> Result<Vec<Finding>, Unavailable> {
            pending().await
        }
    }

    #[tokio::test]
    async fn what_never_answers_proves_nothing() {
        let (limit, inquiry) = (Duration::from_millis(1), &Inquiry::default());
        let unavailable = survey_within(limit, &Stuck, inquiry).await.unwrap_err();
        assert!(unavailable.cause.contains("did not say"), "{unavailable}");

        let survey = &Survey::new("").claim([Control::Write]);
        let exam = Exam { backend: &Stuck, inquiry, survey, state_dir: None };
        let verdict = judge(Control::Write, &examine_within(limit, &Stuck, exam).await.unwrap());
        assert!(verdict.state == State::Unverified && verdict.detail.contains("did not finish"));
    }
}
