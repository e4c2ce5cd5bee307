//! The AppArmor profile that lets this program make user namespaces, as Ubuntu 24.04 demands.
//!
//! provebox only prints it. Installing it takes root, and is the user's decision.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use provebox::Diagnosis;

/// Where to put a binary whose path cannot be named, or cannot be trusted.
const SAFE_PLACE: &str =
    "As root, copy provebox to /usr/local/bin, and run `provebox doctor` there.";
/// The longest name that a file, and so a profile, can have.
const LONGEST_NAME: usize = 255;

/// Who may change a file or a directory.
#[derive(Clone, Copy)]
struct Rights {
    owner: u32,
    mode: u32,
}

/// What to add to the diagnosis, which is nothing unless AppArmor is what stops `unshare`.
pub(super) fn advice(diagnosis: &Diagnosis) -> String {
    let unshare = diagnosis.backends.iter().find(|report| report.backend == "unshare");
    let cause = unshare.and_then(|report| report.certificate.as_ref().err()).map(|why| &*why.cause);
    // AppArmor knows a program by its real path, which is what Linux gives here.
    render(cause, std::env::current_exe().ok(), &|path| {
        path.metadata().ok().map(|file| Rights { owner: file.uid(), mode: file.mode() })
    })
}

/// `cause` is why `unshare` is unavailable, if it is.
fn render(
    cause: Option<&str>,
    binary: Option<PathBuf>,
    rights: &dyn Fn(&Path) -> Option<Rights>,
) -> String {
    if !cause.is_some_and(|cause| cause.starts_with("AppArmor")) {
        return String::new();
    }
    let offer =
        "An AppArmor profile would let provebox use unshare, its fastest and fullest backend.";
    let Some((path, name)) = binary.as_deref().and_then(path_and_name) else {
        return format!(
            "\n{offer}\nNo profile can safely name this program's path.\n{SAFE_PLACE}\n"
        );
    };
    let is_exposed = |place: &&Path| !rights(place).is_some_and(only_root_can_change);
    let warning = Path::new(path).ancestors().filter(is_exposed).last().map(|place| {
        format!(
            "Warning: users other than root can change {}.\nThe profile would let any program \
             that they put at this path make user namespaces.\n{SAFE_PLACE}\n",
            place.display()
        )
    });
    // The quoted `END` keeps the shell out of the profile. Nothing is indented, so it can be pasted.
    format!(
        "\n{offer}\n{}To install it for this path, run:\n\n\
         sudo tee /etc/apparmor.d/{name} >/dev/null <<'END' &&\n{}END\n\
         sudo apparmor_parser --replace /etc/apparmor.d/{name}\n",
        warning.unwrap_or_default(),
        profile(path, &name)
    )
}

/// It confines nothing. It only gives the program a name that is allowed `userns`.
fn profile(path: &str, name: &str) -> String {
    format!("abi <abi/4.0>,\nprofile {name} \"{path}\" flags=(unconfined) {{\n  userns,\n}}\n")
}

/// The binary's path, and a name for its profile that differs from those of other copies.
///
/// Even in quotes AppArmor reads a path as a pattern, so one is taken only if each character in it
/// stands for itself there, in a shell's here-document and on a terminal.
fn path_and_name(binary: &Path) -> Option<(&str, String)> {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@ ".contains(c);
    let path =
        binary.to_str().filter(|path| path.starts_with('/') && path.chars().all(is_plain))?;
    let name = format!("provebox{}", path.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
    (name.len() <= LONGEST_NAME).then_some((path, name))
}

fn only_root_can_change(Rights { owner, mode }: Rights) -> bool {
    const WRITABLE_BY_OTHERS: u32 = 0o022;
    owner == 0 && mode & WRITABLE_BY_OTHERS == 0
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use super::*;

    const CAUSE: Option<&str> = Some("AppArmor restricts user namespaces (cannot map the user)");
    const ROOTS: Rights = Rights { owner: 0, mode: 0o755 };
    const ODD: &str = "/home/José Ñ@corp/c++ 1.0/END/provebox";

    fn advice_for(path: impl Into<PathBuf>) -> String {
        render(CAUSE, Some(path.into()), &|_| Some(ROOTS))
    }

    #[test]
    fn it_is_given_only_where_apparmor_is_the_cause() {
        for cause in [None, Some("user namespaces are switched off")] {
            assert_eq!(render(cause, Some("/usr/bin/provebox".into()), &|_| Some(ROOTS)), "");
        }
        let expected = r#"
An AppArmor profile would let provebox use unshare, its fastest and fullest backend.
To install it for this path, run:

sudo tee /etc/apparmor.d/provebox-usr-bin-provebox >/dev/null <<'END' &&
abi <abi/4.0>,
profile provebox-usr-bin-provebox "/usr/bin/provebox" flags=(unconfined) {
  userns,
}
END
sudo apparmor_parser --replace /etc/apparmor.d/provebox-usr-bin-provebox
"#;
        assert_eq!(advice_for("/usr/bin/provebox"), expected);
    }

    #[test]
    fn a_path_that_would_be_more_than_text_is_refused() {
        let marks = b"*?[]{}^,\"'\\$`#()\n\t\x1b\xff".iter();
        let marked = marks.map(|&mark| OsStr::from_bytes(&[b'/', b'a', mark, b'b']).into());
        let others = ["relative", "/a\u{202e}b", &"/long".repeat(60)].map(PathBuf::from);
        for path in marked.chain(others).map(Some).chain([None]) {
            let advice = render(CAUSE, path.clone(), &|_| Some(ROOTS));
            assert!(advice.contains(SAFE_PLACE) && !advice.contains("sudo"), "{path:?}: {advice}");
        }
    }

    #[test]
    fn it_warns_if_the_binary_or_a_directory_above_is_not_roots_alone() {
        let users = Rights { owner: 1000, ..ROOTS };
        let [groups, anyones] = [0o775, 0o1777].map(|mode| Rights { mode, ..ROOTS });
        for place in ["/opt/bin/provebox", "/opt/bin", "/opt"] {
            for found in [Some(users), Some(groups), Some(anyones), None] {
                let rights =
                    |path: &Path| if path == Path::new(place) { found } else { Some(ROOTS) };
                let advice = render(CAUSE, Some("/opt/bin/provebox".into()), &rights);
                assert!(advice.contains(&format!("other than root can change {place}.\n")));
            }
        }
    }

    /// A function stands in for `sudo`, so nothing is installed.
    #[test]
    fn the_shell_passes_the_profile_on_unchanged() {
        let advice = advice_for(ODD);
        let commands = &advice[advice.find("sudo").unwrap()..];
        let script = format!("sudo() {{ printf '%s|' \"$@\" >&2; cat >&2; }}\n{commands}");
        let said = Command::new("/bin/sh").args(["-c", &script]).output().unwrap().stderr;
        let (path, name) = path_and_name(Path::new(ODD)).unwrap();
        let (file, profile) = (format!("/etc/apparmor.d/{name}"), profile(path, &name));
        let expected = format!("tee|{file}|{profile}apparmor_parser|--replace|{file}|");
        assert_eq!(String::from_utf8(said).unwrap(), expected);
    }

    /// The parser only compiles the profile here, and loads nothing.
    #[test]
    fn apparmors_parser_reads_the_path_as_that_path_alone() {
        let version = Command::new("apparmor_parser").arg("--version").output();
        let version = version.map(|it| it.stdout).unwrap_or_default();
        let mut numbers = str::from_utf8(&version).unwrap().split([' ', '.']);
        if numbers.find_map(|number| number.parse::<u32>().ok()) < Some(4) {
            return provebox_tests::skip("the AppArmor profile: it takes apparmor_parser 4");
        }
        let (lab, (path, name)) =
            (provebox_tests::Lab::default(), path_and_name(Path::new(ODD)).unwrap());
        let mut parser = Command::new("apparmor_parser");
        parser.args(["--skip-kernel-load", "--skip-cache", "--dump", "rule-exprs"]);
        let parsed = parser.arg(lab.file("profile", profile(path, &name))).output().unwrap();
        let said = String::from_utf8_lossy(&parsed.stderr);
        let literal = format!("->   {}\n", ODD.replace('+', r"\+").replace('.', r"\."));
        assert!(parsed.status.success() && said.contains(&literal), "{said}");
    }
}
