//! The programs that a command in git's configuration names.

use std::path::{Path, PathBuf};

use crate::config::Entry;
use crate::sys::path_of;

/// Words that are followed by another command.
const WRAPPERS: &str = "! bundle command do elif else env exec if nice nohup npx poetry run sudo \
                        then time timeout uv while xargs";
/// Their usual options that take no value.
const WRAPPER_FLAGS: &str = "-- --no-run-if-empty --null --quiet --yes -0 -i -q -r -t -y";
/// Programs whose first operand is a script. A version may follow the name.
const INTERPRETERS: &str =
    ". awk bash bun dash deno fish ksh lua node perl php pwsh python ruby sh source tclsh zsh";
const SCRIPT_ENDINGS: &str = "awk bash cjs js mjs pl py rb sh ts zsh";

/// What the next word of a command is.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Program,
    Script,
    /// The value of an interpreter's option, as after `bash -o`. The script is still to come.
    Value,
    /// A module of Python's, after `-m`.
    Module,
    /// Another shell command, as after `sh -c` or `git rebase -x`.
    Command,
    /// The operand of `cd`.
    Directory,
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
    let words = words(command);
    // Where `cd` has led, and how many of those found had come before it.
    let (mut dir, mut placed) = (PathBuf::new(), 0);
    let mut interpreter = &b""[..];
    for (index, word) in words.iter().enumerate() {
        let Some(word) = word else {
            (next, is_wrapped) = (Next::Program, false);
            continue;
        };
        let file = path_of(word);
        let before = || words[..index].iter().rev().map_while(Option::as_deref);
        let is_option = word.starts_with(b"-");
        let is_preamble = is_option || word.contains(&b'=') || word[0].is_ascii_digit();
        let is_script = is_one_of(SCRIPT_ENDINGS, file.extension().map(Path::new));
        // As in `env -u NAME`, what stands for a program may only be an option's value.
        let option = before().next().filter(|it| it.starts_with(b"-") && !it.contains(&b'='));
        let follows_option =
            is_wrapped && option.is_some_and(|it| !is_one_of(WRAPPER_FLAGS, Some(&path_of(it))));
        next = match next {
            Next::Command => {
                found.extend(named(word, path));
                Next::Operand
            }
            _ if word.starts_with(b"$") => {
                found.extend(word.strip_prefix(b"$(").into_iter().flat_map(|it| named(it, path)));
                match next {
                    Next::Value => Next::Script,
                    Next::Program if follows_option => Next::Program,
                    _ => Next::Operand,
                }
            }
            Next::Script | Next::Value if is_option => after_option(interpreter, word),
            Next::Value => {
                found.extend((is_script || word.contains(&b'/')).then_some(file));
                Next::Script
            }
            Next::Module => {
                let mut options = before().take_while(|it| it.starts_with(b"-"));
                if !options.any(isolates_python)
                    || before().any(|it| it.starts_with(b"PYTHONPATH="))
                {
                    found.extend(files_of_module(word));
                }
                Next::Operand
            }
            Next::Directory if is_option => Next::Directory,
            Next::Directory => {
                dir.push(file);
                Next::Operand
            }
            Next::Program if word == b"cd" => Next::Directory,
            Next::Program if is_one_of(WRAPPERS, file.file_name().map(Path::new)) => {
                is_wrapped = true;
                Next::Program
            }
            Next::Program if is_preamble && !is_script && !word.starts_with(b"./") => Next::Program,
            Next::Program => {
                let name = word.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                let version = name.iter().position(u8::is_ascii_digit).unwrap_or(name.len());
                interpreter = &name[..version];
                // A shell looks for a bare name on `PATH`, and `uv run` in the directory too.
                match word.contains(&b'/') || is_script && is_wrapped {
                    true => found.push(file),
                    false => found.extend(path.iter().map(|dir| dir.join(&file))),
                }
                match () {
                    () if is_one_of(INTERPRETERS, Some(&path_of(interpreter))) => Next::Script,
                    () if follows_option && !word.contains(&b'/') => Next::Program,
                    () => Next::Operand,
                }
            }
            Next::Operand if takes_a_command(word, before()) => Next::Command,
            Next::Operand if word.starts_with(b"--exec=") => {
                found.extend(named(&word[b"--exec=".len()..], path));
                Next::Operand
            }
            Next::Script | Next::Operand => {
                let is_named = next == Next::Script || is_script || word.starts_with(b"./");
                found.extend((is_named && !is_option && !word.contains(&b'*')).then_some(file));
                Next::Operand
            }
        };
        // The `cd` may not last, or may not have been reached, so both places count.
        let relative = found[placed..].iter().filter(|it| it.is_relative() && !it.starts_with("~"));
        let moved =
            Vec::from_iter(relative.filter(|_| dir != Path::new("")).map(|it| dir.join(it)));
        found.extend(moved);
        placed = found.len();
    }
    found
}

/// The settings that the shell text `command` gives to git with `-c`.
pub(crate) fn settings(command: &[u8]) -> Vec<Entry> {
    let setting = |pair: &[Option<Vec<u8>>]| {
        let [Some(option), Some(word)] = pair else { return None };
        let equals = word.iter().position(|&byte| byte == b'=').filter(|_| option == b"-c")?;
        Some(Entry::of(&word[..equals], &word[equals + 1..]))
    };
    words(command).windows(2).filter_map(setting).collect()
}

/// What follows the `option` of `interpreter`.
fn after_option(interpreter: &[u8], option: &[u8]) -> Next {
    match (interpreter, option) {
        (_, [b'-', b'-', ..]) => Next::Script,
        (b"python", [.., b'W' | b'X']) | (b"perl" | b"ruby", [.., b'I']) | (b"awk", b"-v") => {
            Next::Value
        }
        (b"bun" | b"node" | b"ruby", b"-r") | ([.., b's', b'h'], [.., b'O' | b'o']) => Next::Value,
        (b"python", [b'-', b'W' | b'X', ..]) => Next::Script,
        (b"python", [.., b'm']) => Next::Module,
        (b"python" | [.., b's', b'h'], [.., b'c']) => Next::Command,
        _ => Next::Script,
    }
}

/// Whether `option` keeps Python from looking for modules in the current directory.
fn isolates_python(option: &[u8]) -> bool {
    let mut flags = option.iter().take_while(|&&flag| flag != b'W' && flag != b'X');
    flags.any(|flag| b"IP".contains(flag))
}

/// Whether one of git's own commands runs what follows `word`, which comes after those `before`.
fn takes_a_command<'a>(word: &[u8], mut before: impl Iterator<Item = &'a [u8]>) -> bool {
    let subcommands = match word {
        b"-x" | b"--exec" | b"--extcmd" => "difftool rebase",
        b"run" => "bisect",
        b"foreach" => "submodule",
        _ => return false,
    };
    before.any(|it| is_one_of(subcommands, Some(&path_of(it))))
}

/// The files from which Python takes the dotted `module`, and the packages that hold it. It looks in
/// the current directory first.
fn files_of_module(module: &[u8]) -> Vec<PathBuf> {
    let dir = PathBuf::from_iter(module.split(|&byte| byte == b'.').map(path_of));
    let own = [dir.with_extension("py"), dir.join("__init__.py"), dir.join("__main__.py")];
    let packages = dir.ancestors().skip(1).filter(|it| it.parent().is_some());
    own.into_iter().chain(packages.map(|it| it.join("__init__.py"))).collect()
}

fn is_one_of(list: &str, word: Option<&Path>) -> bool {
    word.is_some_and(|word| list.split(' ').any(|known| word.as_os_str() == known))
}

/// The words of `text`, with `None` where a new command begins. `$HOME` becomes `~`. Any other
/// expansion that begins a path is taken for the top of the checkout, which it nearly always is. The
/// rest keep their `$`.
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
                } else {
                    word.push(byte);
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
            ("!f() { cd x && 'my tools/a' $1; }; f", "my tools/a,x/my tools/a"),
            ("cd a; cd b && sh f", "f,a/b/f"),
            ("bash -euo pipefail tools/f", "tools/f"),
            ("node -r ./hook tools/f", "./hook,tools/f"),
            ("env -u X tools/f", "tools/f"),
            ("xargs -r git log origin/main", ""),
            (
                "python3 -m tools.f data/x",
                "tools/f.py,tools/f/__init__.py,tools/f/__main__.py,tools/__init__.py",
            ),
            ("python3 -I -m tools.f; python3 -Pm f", ""),
            ("python3 -I tools/f; python3 -O -Werror tools/g", "tools/f,tools/g"),
            ("python3 -W error tools/f; perl -I lib tools/g", "tools/f,tools/g"),
            ("uv run --extra dev tools/f; xargs -P $N tools/g", "tools/f,tools/g"),
            ("python3 -uW $W tools/f; awk \"$1\" docs/a.md", "tools/f"),
            ("PYTHONPATH=. python3 -P -m f", "f.py,f/__init__.py,f/__main__.py"),
            ("bash --norc tools/f $x.py", "tools/f"),
            ("cd \"$(bin/top)\" && cd -- $GIT_PREFIX && sh f", "bin/top,f"),
            ("xargs -r sed s/a/b/ | xargs -0 grep docs/a.md", ""),
            ("rebase -x tools/check HEAD~", "tools/check"),
            ("!git rebase --exec='sh t/a' && git bisect run t/b", "t/a,t/b"),
            ("submodule foreach t/c", "t/c"),
            ("cherry-pick -x origin/main", ""),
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
