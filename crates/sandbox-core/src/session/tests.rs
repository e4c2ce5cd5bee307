//! The server may be a command's puppet, so whatever it says must be borne.

use fastrand::Rng;
use tokio::sync::watch;

use super::files::entries;
use super::link::{Fault, Link, Progress, lock};
use super::streams::Streams;
use super::wire::{CHUNK, Header, LAST_OUTPUT, WINDOW, kind, stream};
use crate::{pipe, run};

fn frame(kind: u8, detail: u8, command: u32, payload: &[u8]) -> Vec<u8> {
    [&Header { kind, detail, command, count: payload.len() as u32 }.bytes(), payload].concat()
}

/// What a sound server says of `command`, which exits with 3.
fn story(command: u32) -> [Vec<u8>; 4] {
    let ending = [3 << 8, 1, 1, 1, 0u64].map(u64::to_le_bytes);
    [
        frame(kind::STARTED, 0, command, &[]),
        frame(kind::DATA, stream::STDOUT, command, b"out"),
        frame(kind::PING, 0, 0, &[]),
        frame(kind::ENDED, 0, command, ending.as_flattened()),
    ]
}

/// How two commands stand once `said` has been heard, and why the link then gave up. Nobody reads
/// their output.
async fn hear(said: &[u8]) -> ([Progress; 2], Fault) {
    let (link, _outbox) = Link::new();
    let (_reader, writer) = pipe().unwrap();
    let slots = [(); 2].map(|()| {
        let stdio = [run::null().unwrap(), writer.try_clone().unwrap(), run::null().unwrap()];
        let (streams, request) = Streams::new(stdio, false).unwrap();
        link.enter(&request, streams, watch::Sender::new(false)).unwrap()
    });
    let fault = link.listen(said).await;
    link.abandon();
    let progress = slots.map(|slot| {
        drop(std::mem::take(&mut *lock(&slot.streams)));
        *slot.progress.borrow()
    });
    (progress, fault)
}

fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..bytes.len());
    match random.u8(..5) {
        0 => bytes[at] = random.u8(..),
        1 => bytes[at] = random.u8(..16),
        2 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
        3 => drop(
            bytes
                .splice(at..at, (0..random.usize(..20)).map(|_| random.u8(..)).collect::<Vec<_>>()),
        ),
        _ => bytes.truncate(at + 1),
    }
}

#[tokio::test]
async fn damaged_frames_never_panic_and_leave_no_command_waiting() {
    let (mut ended, mut malformed) = (0, 0);
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let mut frames: Vec<_> =
            story(1).into_iter().zip(story(2)).flat_map(<[_; 2]>::from).collect();
        for _ in 0..random.usize(..3) {
            let (a, b) = (random.usize(..frames.len()), random.usize(..frames.len()));
            match random.u8(..4) {
                0 => frames.swap(a, b),
                1 => frames.insert(a, frame(random.u8(..16), random.u8(..5), random.u32(..4), &[])),
                _ => damage(&mut frames[a], &mut random),
            }
        }
        let (progress, fault) = hear(&frames.concat()).await;
        assert!(
            !progress.iter().any(|it| matches!(it, Progress::Asked | Progress::Started)),
            "{seed}"
        );
        ended += usize::from(progress.iter().all(|it| matches!(it, Progress::Ended(_))));
        malformed += usize::from(fault == Fault::Malformed);
    }
    assert!(ended > 500 && malformed > 500, "{ended} ended, and {malformed} were malformed");
}

#[tokio::test]
async fn each_kind_of_nonsense_ends_the_link() {
    let [started, data, _, ended] = story(1);
    let (sound, fault) = hear(&story(1).concat()).await;
    assert!(matches!(sound, [Progress::Ended(exit), Progress::Lost] if exit.code == Some(3)));
    assert_eq!(fault, Fault::Closed);

    let flood = frame(kind::DATA, stream::STDOUT, 1, &[0; CHUNK])
        .repeat(3 * (WINDOW + LAST_OUTPUT) / CHUNK);
    let huge =
        Header { kind: kind::DATA, detail: stream::STDOUT, command: 1, count: u32::MAX }.bytes();
    let cases: [(&str, &[&[u8]]); 8] = [
        ("output before the start", &[&data]),
        ("a second start", &[&started, &started]),
        ("output after the end", &[&started, &ended, &data]),
        ("an unknown command", &[&frame(kind::STARTED, 0, 9, &[])]),
        (
            "a stream that it does not have",
            &[&started, &frame(kind::DATA, stream::STDERR, 1, b"x")],
        ),
        ("a short report", &[&started, &frame(kind::ENDED, 0, 1, &[0; 39])]),
        ("a huge frame", &[&started, &huge]),
        ("more than the window", &[&started, &flood]),
    ];
    for (what, frames) in cases {
        assert_eq!(hear(&frames.concat()).await.1, Fault::Malformed, "{what}");
    }
}

#[test]
fn a_damaged_listing_never_names_a_path() {
    let record = |name: &str| {
        [[0o100_644, 5, 9, 9u64].map(u64::to_le_bytes).as_flattened(), name.as_bytes(), &[0]]
            .concat()
    };
    let sound = [record("a.b"), record("...")].concat();
    assert_eq!(entries(&sound).unwrap().len(), 2);
    for name in ["..", ".", "a/b", "/"] {
        assert!(entries(&record(name)).is_err(), "{name}");
    }
    for seed in 0..20_000 {
        let (mut bytes, mut random) = (sound.clone(), Rng::with_seed(seed));
        (0..random.usize(1..4)).for_each(|_| damage(&mut bytes, &mut random));
        for entry in entries(&bytes).unwrap_or_default() {
            let name = entry.name.as_encoded_bytes();
            assert!(!name.contains(&b'/') && name != b"..", "{seed}");
        }
    }
}
