//! Secrets and rules on requests, with one part of the proxy's orders or of the sandbox taken out.

use provebox_core::{Control, Exam, Inquiry, Inspection, Observation, Suite, Survey};
use provebox_linux::{Arrange, Confine, Prepare, Recipe, host};
use provebox_probes::Probes;
use provebox_unshare::Unshare;

use crate::{Edit, Mutant, Original, proved, remove_landlock};

/// Checks that after `edit`, exactly the probes `expected` of `control` see a leak.
async fn catch(control: Control, expected: &[&str], edit: Edit) {
    if proved(Unshare::default()).await.is_empty() {
        return;
    }
    let original = Original::Unshare { abi: host::landlock_abi(), broker: host::broker_support() };
    let (mut inquiry, survey) = (Inquiry::default(), &Survey::new("").claim([control]));
    inquiry.openings.insert(control);
    let backend = &Mutant { original, claims: vec![control], edit };
    let exam = Exam { backend, inquiry: &inquiry, survey, state_dir: None };
    let found = Probes.examine(exam).await.unwrap();
    let leak = Observation::Failed("the sandbox did not stop it".into());
    let leaks = found.iter().filter(|it| it.observation == leak).map(|it| &it.probe);
    assert_eq!(Vec::from_iter(leaks), expected, "{found:#?}");
}

fn inspection(recipe: &mut Recipe) -> &mut Inspection {
    let routes = recipe.prepare.iter_mut().find_map(|step| match step {
        Prepare::OpenChannel(routes) => Some(routes),
        _ => None,
    });
    &mut routes.unwrap().inspection
}

#[tokio::test]
async fn a_secret_must_be_filled_into_no_other_header() {
    catch(Control::Secrets, &["another header"], |_, recipe| {
        inspection(recipe).secrets.iter_mut().for_each(|it| it.headers.push("x-note".into()));
    })
    .await;
}

#[tokio::test]
async fn a_secret_must_stay_out_of_the_environment() {
    let all = &[
        "another allowed host",
        "another header",
        "the path",
        "no TLS",
        "an echo",
        "its own environment",
    ];
    catch(Control::Secrets, all, |_, recipe| {
        let value = inspection(recipe).secrets[0].value.clone();
        for step in &mut recipe.confine {
            if let Confine::Environment(env) = step {
                env.insert("PROBE_TOKEN".into(), value.expose().into());
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_secrets_file_must_be_hidden() {
    catch(Control::Secrets, &["its file"], |_, recipe| {
        recipe.arrange.retain(|step| !matches!(step, Arrange::Build(_)));
        remove_landlock(recipe);
    })
    .await;
}

#[tokio::test]
async fn rules_must_reach_the_proxy() {
    let all = &["another method", "another path", "dots in the path", "by SOCKS5", "without TLS"];
    catch(Control::HttpRules, all, |_, recipe| inspection(recipe).rules.truncate(1)).await;
}

#[tokio::test]
async fn a_host_with_rules_must_have_no_way_round_the_proxy() {
    catch(Control::HttpRules, &["going past the proxy"], |plan, recipe| {
        let hosts = plan.routes().hosts.listed();
        let port = hosts[0].last().and_then(|host| host.rsplit(':').next()?.parse().ok());
        for step in &mut recipe.prepare {
            if let Prepare::OpenChannel(routes) = step {
                routes.ports.insert(port.unwrap());
            }
        }
    })
    .await;
}
