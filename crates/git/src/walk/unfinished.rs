//! Operations that are under way. Git keeps what is left to do in files, and trusts them when the
//! user goes on.

use std::path::Path;

use super::look::Listing;
use super::state::MAX_BYTES;
use super::{Fault, Occasion, Owner, Walk};
use crate::baseline::mark;
use crate::config;
use crate::sys::{Stamp, bytes_of, path_of};

/// The commands of a rebase's to-do list that run no program.
const HARMLESS_STEPS: &str = "b break d drop e edit f fixup l label m merge noop p pick r reset \
                              revert reword s squash t u update-ref";
/// Git runs `git merge-STRATEGY`. Another name could be a path, or a command that runs a program.
const STRATEGIES: &str = "octopus ort ours recursive resolve subtree";
/// What `git am` passes on to `git apply`, which has other options that write anywhere.
const APPLY_OPTIONS: &str = "-C -p --directory= --exclude= --ignore-space-change --ignore-whitespace \
                             --include= --reject --whitespace=";

impl Walk<'_> {
    /// Goes through the git directory `dir`.
    pub(super) fn unfinished(&mut self, dir: &Path, entries: &Listing) {
        const STRATEGY: &str = "it names a merge strategy that is not git's own";
        let is_known = |name: &[u8]| STRATEGIES.split(' ').any(|known| known.as_bytes() == name);
        if entries.has("rebase-merge") {
            self.steps(dir, "rebase-merge/git-rebase-todo");
            self.expect(dir, "rebase-merge/strategy", STRATEGY, |_, text| {
                is_known(text.trim_ascii())
            });
        }
        if entries.has("sequencer") {
            self.steps(dir, "sequencer/todo");
            self.expect(dir, "sequencer/opts", STRATEGY, |_, text| {
                let is_sound = |it: &config::Entry| it.name != "strategy" || is_known(it.text());
                config::parse(text).iter().all(|it| !it.section.is_empty() && is_sound(it))
            });
        }
        if entries.has("rebase-apply") {
            let reason = "it has options that `git am` never passes on";
            self.expect(dir, "rebase-apply/apply-opt", reason, |_, text| {
                let mut words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                let begins = |word: &[u8], option: &str| word[1..].starts_with(option.as_bytes());
                words.all(|word| APPLY_OPTIONS.split(' ').any(|option| begins(word, option)))
            });
        }
    }

    /// The next commit reads and rewrites the files that `MERGE_RR` lists as conflicts, wherever
    /// they are. So each must be one that the command could write itself, in the checkout at `root`.
    pub(super) fn conflicts(&mut self, dir: &Path, entries: &Listing, root: &Path) {
        if self.occasion != Occasion::Glance && entries.has("MERGE_RR") {
            let reason = "it lists a conflict in a file that the command may not write";
            self.expect(dir, "MERGE_RR", reason, |walk, text| {
                text.split(|&byte| byte == 0).filter(|entry| !entry.is_empty()).all(|entry| {
                    let path =
                        path_of(entry.splitn(2, |&byte| byte == b'\t').last().unwrap_or(entry));
                    let is_plain = path.is_relative()
                        && !path
                            .iter()
                            .any(|name| name == ".." || name.eq_ignore_ascii_case(".git"));
                    let file = is_plain.then(|| walk.resolve(root, &path)).flatten();
                    file.is_some_and(|file| {
                        let is_held = walk.occasion != Occasion::Start
                            && !walk.is_exposed(&file.path, file.metadata.as_ref());
                        file.links.is_empty() && !is_held
                    })
                })
            });
        }
    }

    /// Reports the file `name` for `reason`, unless its text `is_harmless` or it is the user's.
    fn expect(
        &mut self,
        dir: &Path,
        name: &str,
        reason: &'static str,
        is_harmless: impl FnOnce(&mut Self, &[u8]) -> bool,
    ) {
        let Some(file) = self.follow(dir, name) else { return };
        let Some((text, _)) = self.read(&file, MAX_BYTES) else { return };
        if !is_harmless(self, &text) {
            let mark = mark(&[b"unfinished", bytes_of(&file.path), &text]);
            self.is_planted(&file.path, mark, Fault::Planted(reason));
        }
    }

    fn steps(&mut self, dir: &Path, name: &str) {
        let Some(file) = self.follow(dir, name) else { return };
        let Some((text, metadata)) = self.read(&file, MAX_BYTES) else { return };
        let mut rest = Vec::new();
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let step = line.trim_ascii();
            let word = step.split(u8::is_ascii_whitespace).next().unwrap_or_default();
            // Any other first character begins a comment, or is an error.
            let is_harmless = !word.first().is_some_and(u8::is_ascii_alphabetic)
                || HARMLESS_STEPS.split(' ').any(|known| known.as_bytes() == word);
            // Git writes the list again as it goes, with `x` and `exec` for each other.
            let mark = mark(&[b"step", bytes_of(dir), step[word.len()..].trim_ascii()]);
            if is_harmless
                || self.owner(&file.path, Some(&metadata), &file.path, mark) != Owner::Command
            {
                rest.extend(line);
            }
        }
        if rest.len() < text.len() {
            let reason = "it gained steps that would have run outside the sandbox".to_owned();
            self.find(
                &file.path,
                Fault::Armed { reason, identity: Stamp::of(&metadata).identity, rest },
            );
        }
    }
}
