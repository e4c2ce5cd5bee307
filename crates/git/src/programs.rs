//! The programs that a command in git's configuration names.

use std::path::{Path, PathBuf};

use crate::sys::path_of;

/// Words that are followed by another command.
const WRAPPERS: &str = "! bundle command do elif else env exec if nice nohup npx poetry run sudo \
                        then time timeout uv while xargs";
/// Programs whose first operand is a script. A version may follow the name.
const INTERPRETERS: &str =
    ". awk bash bun dash deno fish ksh lua node perl php pwsh python ruby sh source tclsh zsh";
const SCRIPT_ENDINGS: &str = "awk bash cjs js mjs pl py rb sh ts zsh";

/// What the next word of a command is.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Program,
    Script,
    /// Another shell command, after `sh -c`.
    Command,
    Operand,
}

/// The files that the shell text `command` may run. A relative one starts at the top of the
/// checkout. A program with no slash in its name is looked for in each of `path`.
pub(crate) fn named(command: &[u8], path: &[PathBuf]) -> Vec<PathBuf> {
    let command = command.strip_prefix(b"!").unwrap_or(command);
    let (mut found, mut next, mut is_wrapped) = (Vec::new(), Next::Program, false);
    // Some keys take one path, with no shell in between.
    if command.contains(&b' ') && [&b"/"[..], b"./", b"~/"].iter().any(|it| command.starts_with(it))
    {
        found.push(path_of(command));
    }
    for word in words(command) {
        let Some(word) = word else {
            (next, is_wrapped) = (Next::Program, false);
            continue;
        };
        let file = path_of(&word);
        let is_option = word.starts_with(b"-");
        let is_preamble = is_option || word.contains(&b'=') || word[0].is_ascii_digit();
        let is_script = is_one_of(SCRIPT_ENDINGS, file.extension().map(Path::new));
        next = match next {
            Next::Script if is_option => match word.last() {
                Some(b'c') => Next::Command,
                Some(b'm') => Next::Operand,
                _ => Next::Script,
            },
            Next::Command => {
                found.extend(named(&word, path));
                Next::Operand
            }
            Next::Program if is_one_of(WRAPPERS, file.file_name().map(Path::new)) => {
                is_wrapped = true;
                Next::Program
            }
            Next::Program if is_preamble && !is_script && !word.starts_with(b"./") => Next::Program,
            Next::Program => {
                let name = word.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                let version = name.iter().position(u8::is_ascii_digit).unwrap_or(name.len());
                let is_interpreter = is_one_of(INTERPRETERS, Some(&path_of(&name[..version])));
                // A shell looks for a bare name on `PATH`, and `uv run` in the directory too.
                match word.contains(&b'/') || is_script && is_wrapped {
                    true => found.push(file),
                    false => found.extend(path.iter().map(|dir| dir.join(&file))),
                }
                if is_interpreter { Next::Script } else { Next::Operand }
            }
            Next::Script | Next::Operand => {
                let is_named = next == Next::Script || is_script || word.starts_with(b"./");
                found.extend((is_named && !is_option && !word.contains(&b'*')).then_some(file));
                Next::Operand
            }
        };
    }
    found
}

fn is_one_of(list: &str, word: Option<&Path>) -> bool {
    word.is_some_and(|word| list.split(' ').any(|known| word.as_os_str() == known))
}

/// The words of `text`, with `None` where a new command begins. `$HOME` becomes `~`. Any other
/// expansion that begins a path is taken for the top of the checkout, which it nearly always is.
fn words(mut text: &[u8]) -> Vec<Option<Vec<u8>>> {
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    while let Some(&byte) = text.split_off_first() {
        match (byte, quote) {
            (b'$' | b'`', None | Some(b'"')) if word.is_empty() => {
                let (expansion, rest) = text.split_at(expansion_length(byte, text));
                if rest.strip_prefix(b"\"").unwrap_or(rest).starts_with(b"/") {
                    word.push(if matches!(expansion, b"HOME" | b"{HOME}") { b'~' } else { b'.' });
                    text = rest;
                } else if byte == b'`' {
                    words.push(None);
                }
            }
            (b'"' | b'\'', None) => quote = Some(byte),
            (_, Some(open)) if byte == open => quote = None,
            (b'\\', None) => word.extend(text.split_off_first()),
            (
                b' ' | b'\t' | b'\n' | b';' | b'|' | b'&' | b'(' | b')' | b'{' | b'}' | b'`',
                None,
            ) => {
                words.extend((!word.is_empty()).then(|| Some(std::mem::take(&mut word))));
                words.extend((!matches!(byte, b' ' | b'\t')).then_some(None));
            }
            _ => word.push(byte),
        }
    }
    words.extend((!word.is_empty()).then_some(Some(word)));
    words
}

/// How much of `text` belongs to the expansion that `opener` began.
fn expansion_length(opener: u8, text: &[u8]) -> usize {
    let through = |end| text.iter().position(|&byte| byte == end).map_or(0, |at| at + 1);
    match (opener, text.first()) {
        (b'`', _) => through(b'`'),
        (_, Some(b'(')) => through(b')'),
        (_, Some(b'{')) => through(b'}'),
        _ => text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_and_scripts_are_found_and_data_is_not() {
        for (command, expected) in [
            ("tools/monitor", "tools/monitor"),
            ("less -R", ""),
            ("helper.sh", ""),
            ("!git log origin/main | sed s/a/b/ # '*.py'", ""),
            ("sh -e check %f", "check"),
            ("env A=b/c /usr/bin/python3.11 -u tools/x", "/usr/bin/python3.11,tools/x"),
            ("!f() { cd x && 'my tools/a' $1; }; f", "my tools/a"),
            ("bash -ec 'true; bin/b c'", "bin/b"),
            ("\"$(git rev-parse --show-toplevel)\"/bin/a", "./bin/a"),
            ("!echo $(bin/a) `bin/b`", "bin/a,bin/b"),
            ("${HOME}/bin/a", "~/bin/a"),
            ("uv run merge.py %O", "merge.py"),
            ("rebase -x ./check", "./check"),
            ("/my tools/sign", "/my tools/sign,/my,"),
        ] {
            let expected: Vec<PathBuf> = expected.split_terminator(',').map(Into::into).collect();
            assert_eq!(named(command.as_bytes(), &[]), expected, "{command}");
        }
        assert_eq!(named(b"git-lfs clean", &["/venv".into()]), [Path::new("/venv/git-lfs")]);
    }
}
