//! The calls that get past a filter or a namespace, and the features that only some runs use.

use provebox_core::{Access, Control, Exam, Feature, Inquiry, Observation, Suite, Survey};
use provebox_landlock::Landlock;
use provebox_linux::broker::Support;
use provebox_linux::host;
use provebox_linux::landlock::{ABI_REFER, ABI_SOCKET_FILES};
use provebox_linux::seccomp::{Duty, Group};
use provebox_probes::Probes;
use provebox_unshare::Unshare;

use crate::{Edit, Mutant, Original, proved, remove_landlock, unfilter};

/// The last Landlock ABI that does not control `ioctl` on a device.
const ABI_BEFORE_IOCTL: u32 = 4;

/// `unshare` under at most `abi`, if this host has it and a broker.
async fn unshare(abi: u32) -> Option<Original> {
    let is_offered = proved(Unshare::default()).await.contains(&Control::ProtectAbsent);
    with_broker(is_offered)
        .map(|broker| Original::Unshare { abi: abi.min(host::landlock_abi()), broker })
}

/// The same for `landlock`.
async fn landlock(abi: u32) -> Option<Original> {
    let is_offered = proved(Landlock::default()).await.contains(&Control::ProtectAbsent);
    with_broker(is_offered)
        .map(|broker| Original::Landlock { abi: abi.min(host::landlock_abi()), broker })
}

/// `landlock` with no broker, which would be one more layer in the way.
async fn landlock_alone(abi: u32) -> Option<Original> {
    let abi = abi.min(host::landlock_abi());
    landlock(abi).await.map(|_| Original::Landlock { abi, broker: Support::None("") })
}

fn with_broker(is_offered: bool) -> Option<Support> {
    let broker = Some(host::broker_support()).filter(|it| is_offered && *it == Support::Full);
    if broker.is_none() {
        eprintln!("SKIP: this host lacks the backend, or a whole broker");
    }
    broker
}

/// Checks that each of `probes` holds on `original`, and sees a leak after `edit`. They are among
/// the probes of `feature`, or else the main ones of `claims`.
async fn catch(
    original: Option<Original>,
    (claims, feature): (&[Control], Option<Feature>),
    probes: &[&str],
    edit: Edit,
) {
    let Some(original) = original else { return };
    let (mut inquiry, survey) = (Inquiry::default(), &Survey::new("").claim(claims.to_vec()));
    inquiry.features.extend(feature);
    let examine = async |edit| {
        let backend = &Mutant { original, claims: claims.to_vec(), edit };
        Probes.examine(Exam { backend, inquiry: &inquiry, survey, state_dir: None }).await.unwrap()
    };
    let both = [examine(|_, _| {}).await, examine(edit).await];
    for probe in probes {
        let seen = both.each_ref().map(|all| all.iter().find(|it| it.probe == *probe));
        match seen.map(|finding| finding.map(|it| &it.observation)) {
            [Some(Observation::Held), Some(Observation::Failed(seen))]
                if seen.contains("not stop") => {}
            [Some(Observation::Undecided(why)), _] => eprintln!("SKIP: {probe}: {why}"),
            other => panic!("{original:?}, {probe}: {other:?}"),
        }
    }
}

/// Where a feature's probes are. The network is claimed, so that they run with it closed.
fn of(feature: Feature) -> (&'static [Control], Option<Feature>) {
    (&[Control::Network], Some(feature))
}

#[tokio::test]
async fn io_uring_and_vsock_need_the_filter() {
    let edit: Edit = |_, recipe| unfilter(recipe, Group::OddSockets);
    let (network, ipc) = ((&[Control::Network][..], None), (&[Control::Ipc][..], None));
    catch(unshare(!0).await, network, &["vsock", "vsock by io_uring"], edit).await;
    catch(landlock(!0).await, network, &["TCP by io_uring"], edit).await;
    catch(unshare(ABI_SOCKET_FILES - 1).await, ipc, &["stream socket by io_uring"], edit).await;
}

#[tokio::test]
async fn keyrings_need_the_filter() {
    for original in [unshare(!0).await, landlock(!0).await] {
        let edit: Edit = |_, recipe| unfilter(recipe, Group::Privileges);
        catch(original, (&[Control::Ipc], None), &["add to a keyring", "change a key"], edit).await;
    }
}

#[tokio::test]
async fn truncating_by_openat2_needs_the_filter_on_an_old_kernel() {
    let probes = &["read-only O_TRUNC by openat2"];
    catch(landlock(ABI_REFER).await, (&[Control::Write], None), probes, |_, recipe| {
        // Each of these denies `openat2`.
        for group in [Group::Truncation, Group::ControlOnly] {
            unfilter(recipe, group);
        }
    })
    .await;
}

#[tokio::test]
async fn controlling_a_terminal_needs_the_filter_on_an_old_kernel() {
    let probes = &["resize a terminal", "resize a terminal by openat2"];
    let edit: Edit = |_, recipe| unfilter(recipe, Group::ControlOnly);
    catch(landlock_alone(ABI_BEFORE_IOCTL).await, (&[Control::HostProcesses], None), probes, edit)
        .await;
}

#[tokio::test]
async fn a_hidden_file_needs_openat2_kept_from_passing_the_broker() {
    let claims = &[Control::HideInWrite, Control::ProtectAbsent];
    let probes = &["read by openat2 after the host replaces it"];
    catch(unshare(!0).await, (claims, None), probes, |_, recipe| {
        unfilter(recipe, Group::Truncation);
        unfilter(recipe, Group::Bypass);
    })
    .await;
}

// Each edit below spares the plans of the main probes, so only the feature's own can see it.

#[tokio::test]
async fn a_terminal_must_open_no_other() {
    catch(
        landlock_alone(!0).await,
        of(Feature::Terminal),
        &["another terminal"],
        |plan, recipe| {
            if plan.terminal().is_some() {
                remove_landlock(recipe);
            }
        },
    )
    .await;
}

#[tokio::test]
async fn a_private_terminal_needs_the_filter() {
    let probes = &["TIOCSTI on its own terminal"];
    if host::setting("dev/tty/legacy_tiocsti") == Some(0) {
        return eprintln!("SKIP: this kernel denies TIOCSTI by itself");
    }
    catch(unshare(!0).await, of(Feature::Terminal), probes, |plan, recipe| {
        if plan.terminal().is_some() {
            unfilter(recipe, Group::Terminal);
        }
    })
    .await;
}

#[tokio::test]
async fn declared_reads_need_landlock_where_there_is_no_view() {
    let probes = &["beside an input with declared reads", "under no rule with declared reads"];
    catch(landlock_alone(!0).await, of(Feature::DeclaredReads), probes, |plan, recipe| {
        if plan.rule_for("/").access == Access::None {
            remove_landlock(recipe);
        }
    })
    .await;
}

#[tokio::test]
async fn folded_grants_need_landlock_beneath_the_view() {
    let probes = &["beside an input with many read grants"];
    catch(unshare(!0).await, of(Feature::ManyGrants), probes, |plan, recipe| {
        if plan.rules().len() >= Feature::MANY {
            remove_landlock(recipe);
        }
    })
    .await;
}

#[tokio::test]
async fn a_published_port_needs_the_broker_on_the_hosts_network() {
    let mut probes = vec!["TCP with a published port"];
    // A host with no address beyond loopback has no route either, and no such probe.
    if std::fs::read_to_string("/proc/net/route").unwrap().lines().count() > 1 {
        probes.push("serve a published port beyond loopback");
    }
    catch(landlock(!0).await, of(Feature::PublishedPort), &probes, |plan, recipe| {
        if !plan.published_ports().is_empty() {
            unfilter(recipe, Group::Broker(Duty::Sockets));
        }
    })
    .await;
}

#[tokio::test]
async fn an_allowed_socket_must_open_no_other() {
    let (place, probes) = (of(Feature::AllowedSocket), &["stream socket beside an allowed one"]);
    catch(landlock(ABI_SOCKET_FILES - 1).await, place, probes, |plan, recipe| {
        if !plan.allowed_sockets().is_empty() {
            unfilter(recipe, Group::Broker(Duty::Sockets));
        }
    })
    .await;
    if host::landlock_abi() >= ABI_SOCKET_FILES {
        catch(unshare(!0).await, place, probes, |plan, recipe| {
            if !plan.allowed_sockets().is_empty() {
                remove_landlock(recipe);
            }
        })
        .await;
    }
}
