//! Indexes that git wrote, and ones that it never would.

use std::process::Command;

use tempfile::TempDir;

use super::*;

/// A repository with 600 files and three gitlinks, after `script`.
fn repository(format: &str, script: &str) -> TempDir {
    let dir = tempfile::tempdir_in("/var/tmp").unwrap();
    let ground = format!(
        r#"git init -q --object-format={format}; id=$(git hash-object -w /dev/null)
        link() {{ git update-index --add --cacheinfo 160000,$id,$1; }}
        for n in $(seq 600); do printf '100644 %s\tdir%s/%0100d\n' $id $((n % 7)) $n; done |
            git update-index --index-info
        link a; link dir3/sub; link xgit/z; {script}"#
    );
    let mut shell = Command::new("sh");
    shell.args(["-ec", &ground]).current_dir(&dir);
    shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", dir.path());
    assert!(shell.status().unwrap().success(), "{script}");
    dir
}

fn leads(dir: &TempDir, id_length: usize) -> io::Result<Leads> {
    let cache = dir.path().join("cache");
    read(&dir.path().join(".git/index"), id_length, Some(&cache), sys::now())
}

fn gitlinks(dir: &TempDir, id_length: usize) -> String {
    let found = leads(dir, id_length).unwrap().gitlinks;
    let sorted = std::collections::BTreeSet::from_iter(found.iter().map(|it| it.to_str().unwrap()));
    Vec::from_iter(sorted).join(" ")
}

#[test]
fn gitlinks_are_found_in_every_form_of_the_index() {
    let threads = "git config index.threads 3; git config index.recordOffsetTable true";
    let replaced = "git update-index --split-index; link dir0/$(printf %0100d 7); link b";
    let first = format!("a b dir0/{:0100} dir3/sub xgit/z", 7);
    for (format, id_length) in [("sha1", 20), ("sha256", 32)] {
        for version in ["2", "4"] {
            for (script, expected) in [
                ("git write-tree >/dev/null", "a dir3/sub xgit/z"),
                ("git update-index --skip-worktree a", "a dir3/sub xgit/z"),
                (&format!("{threads}; link b"), "a b dir3/sub xgit/z"),
                (replaced, &first),
            ] {
                let script = format!("git update-index --index-version {version}; {script}");
                assert_eq!(gitlinks(&repository(format, &script), id_length), expected, "{script}");
            }
        }
    }
}

#[test]
fn a_sparse_index_gives_the_trees_that_it_leaves_out() {
    let script = "git -c user.name=t -c user.email=t@example.com commit -qm a; git reset -q --hard
        git sparse-checkout set --cone --sparse-index dir3";
    let Leads { gitlinks, trees } = leads(&repository("sha1", script), 20).unwrap();
    assert!(gitlinks.contains(&"dir3/sub".into()) && trees.contains(&"dir1".into()), "{trees:?}");
}

#[test]
fn a_path_that_git_never_writes_is_an_error() {
    for name in [".git/z", ".GIT/z", "../x/z", "/xgitz"] {
        let dir = repository("sha1", &format!("sed -i 's,xgit/z,{name},' .git/index"));
        assert!(leads(&dir, 20).unwrap_err().to_string().contains("in .git or outside"), "{name}");
    }
}

#[test]
fn the_cache_is_not_believed_after_a_change_that_keeps_the_size_and_the_time() {
    let dir = repository("sha1", "sleep 0.1");
    assert_eq!(gitlinks(&dir, 20), "a dir3/sub xgit/z");
    let path = dir.path().join(".git/index");
    let (mut bytes, time) =
        (fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap());
    let at = bytes.windows(6).position(|it| it == b"xgit/z").unwrap();
    bytes[at] = b'y';
    fs::write(&path, bytes).unwrap();
    fs::File::open(&path).unwrap().set_modified(time).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert_eq!(gitlinks(&dir, 20), "a dir3/sub ygit/z");
}

#[test]
fn damage_is_an_error_or_harmless_and_never_a_panic() {
    let dir = repository("sha1", "git update-index --index-version 4 --split-index; link b");
    let path = dir.path().join(".git/index");
    let (sound, mut random, mut errors) =
        (fs::read(&path).unwrap(), fastrand::Rng::with_seed(1), 0);
    for _ in 0..300 {
        let mut bytes = sound.clone();
        bytes[random.usize(..sound.len())] = random.choice([0, 1, 0x80, 0xff]).unwrap();
        bytes.truncate(if random.u8(..8) == 0 { random.usize(..sound.len()) } else { usize::MAX });
        fs::write(&path, bytes).unwrap();
        errors += usize::from(leads(&dir, 20).is_err());
    }
    assert!((30..300).contains(&errors), "{errors}");
}
