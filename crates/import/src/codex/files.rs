//! Codex's rules for files. As here, the deepest decides; but its `read` takes writing away.

use std::collections::BTreeMap;
use std::path::Path;

use super::merged;
use crate::files::{Cover, Target};
use crate::{Node, Output};
use provebox_core::Source;
use provebox_core::{Error, Host};

/// What Codex keeps read-only at the top of each writable tree.
const GUARDED: [&str; 4] = [".agents", ".aws", ".codex", ".git"];
const WORKSPACE: &str = ":workspace_roots";

pub(super) struct Files<'a> {
    source: &'a Source,
    host: &'a Host,
    /// By the path and the path beneath it, so that a profile replaces what it extends.
    rules: BTreeMap<(String, &'a str), (&'a str, Node<'a>)>,
    /// What counts as the workspace beside the current directory.
    roots: Vec<Target<'a>>,
    /// If there is a mode beside the profile, the trees that the mode would let be written.
    ceiling: Option<Vec<Target<'a>>>,
}

impl<'a> Files<'a> {
    pub(super) fn new(source: &'a Source, host: &'a Host) -> Self {
        Files { source, host, rules: BTreeMap::new(), roots: Vec::new(), ceiling: None }
    }

    pub(super) fn read_everything(&mut self, from: &Node<'a>) {
        self.rules.insert(("/".into(), "."), ("read", from.clone()));
    }

    pub(super) fn write_workspace(&mut self, from: &Node<'a>) {
        self.rules.insert((WORKSPACE.into(), "."), ("write", from.clone()));
    }

    pub(super) fn write_root(&mut self, root: &Node<'a>) -> Result<(), Error> {
        self.rules.insert((self.absolute(root.text()?, root)?, "."), ("write", root.clone()));
        Ok(())
    }

    /// Forgets the rules so far, and lets later ones write only where those did.
    pub(super) fn make_ceiling(&mut self) {
        let rules = std::mem::take(&mut self.rules).into_iter();
        let trees =
            rules.filter(|(_, (access, _))| *access == "write").map(|((path, _), (_, from))| {
                Target::literal(if path == WORKSPACE { "." } else { &path }, &from)
            });
        self.ceiling = Some(trees.collect());
    }

    pub(super) fn add_profiles(
        &mut self,
        profiles: &[Node<'a>],
        out: &mut Output,
    ) -> Result<(), Error> {
        for (path, is_on) in merged(profiles, "workspace_roots")? {
            self.roots.extend(is_on.flag()?.then(|| Target::literal(path, &is_on)));
        }
        for profile in profiles {
            for (path, node) in profile.get("filesystem").entries()? {
                let inner = match path {
                    "glob_scan_max_depth" => continue,
                    _ if node.value.is_object() => node.entries()?,
                    _ => vec![(".", node)],
                };
                inner.into_iter().try_for_each(|(inner, node)| self.add(path, inner, node, out))?;
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        path: &str,
        inner: &'a str,
        node: Node<'a>,
        out: &mut Output,
    ) -> Result<(), Error> {
        let access = node.word(&["read", "write", "deny", "none"])?;
        let path = match path {
            ":root" => "/".to_owned(),
            ":cwd" | ":project_roots" | WORKSPACE => WORKSPACE.to_owned(),
            ":minimal" if access == "read" && inner == "." => path.to_owned(),
            ":tmpdir" | ":slash_tmp" if access == "write" => {
                out.leave_out(&node, "the run has temp space of its own");
                return Ok(());
            }
            ":slash_tmp" => "/tmp".to_owned(),
            ":tmpdir" => {
                self.host.var("TMPDIR").map_or("/tmp".into(), |dir| dir.to_string_lossy().into())
            }
            _ if path.starts_with(':') => {
                return Err(node.inexpressible("it has no such special path"));
            }
            _ if path.starts_with(['/', '~']) => path.to_owned(),
            _ => {
                return Err(
                    node.error(format_args!("write an absolute path, or put it under {WORKSPACE}"))
                );
            }
        };
        self.rules.insert((path, inner), (access, node));
        Ok(())
    }

    /// A relative path in the file starts at the file's directory.
    fn absolute(&self, path: &str, from: &Node<'_>) -> Result<String, Error> {
        if path.starts_with(['/', '~']) {
            return Ok(path.to_owned());
        }
        let file = self.host.cwd.as_deref().unwrap_or(Path::new("/")).join(&*self.source.name);
        let path = file.parent().unwrap_or(&file).join(path).into_os_string();
        path.into_string().map_err(|_| from.error("write an absolute path"))
    }

    /// `chosen` is the setting to blame if nothing lets programs start.
    pub(super) fn finish(mut self, chosen: &Node<'a>, out: &mut Output) -> Result<(), Error> {
        let (host, root) = (self.host, ("/".to_owned(), "."));
        let minimal = self.rules.remove(&(":minimal".to_owned(), "."));
        match (self.rules.get(&root), minimal) {
            (Some(("write", from)), _) => out.add("extends", "read-only", from)?,
            (Some(("read", from)), _) => {
                out.add("extends", "read-only", from)?;
                self.rules.remove(&root);
            }
            (_, Some((_, from))) => {
                out.add("extends", "hermetic", &from)?;
                self.rules.remove(&root);
                let rest = Target::literal("/", &from)
                    .because("or the program's own installation would be readable");
                out.paths("files.hide", &[rest])?;
            }
            _ => {
                let why = "the system's programs are always readable, and this profile reads neither :root nor :minimal";
                return Err(chosen.inexpressible(why));
            }
        }

        let (mut reads, mut writes, mut hidden) = (Vec::new(), Vec::new(), Vec::new());
        for ((path, inner), (access, from)) in &self.rules {
            let list = match *access {
                "read" => &mut reads,
                "write" => &mut writes,
                _ => &mut hidden,
            };
            let dirs = match (&**path, *inner) {
                (WORKSPACE, _) => [&[Target::literal(".", from)], &self.roots[..]].concat(),
                (_, ".") if *access != "write" => {
                    list.push(Target::new(path, from)?);
                    continue;
                }
                _ => vec![Target::literal(path, from)],
            };
            let inner = Target::new(inner, from)?;
            list.extend(dirs.iter().map(|dir| inner.clone().beneath(dir)));
        }

        let patterns: Vec<_> = hidden.iter().filter(|target| target.is_glob).cloned().collect();
        let mut barriers = guards(&writes, host);
        if let Some(ceiling) = &self.ceiling {
            barriers.extend(guards(ceiling, host));
            let is_above = |write: &mut Target<'_>| {
                !write.is_glob && !ceiling.iter().any(|tree| write.is_within(tree, host))
            };
            for write in writes.extract_if(.., is_above) {
                out.leave_out(&write.from, "sandbox_mode does not let that be written");
                let is_root = Target::literal("/", chosen).is_within(&write, host);
                reads.extend((!is_root).then_some(write));
            }
        }
        let barriers = Cover::of(patterns.iter().chain(&barriers), host);
        out.sift(&mut writes, &barriers, host);
        let mut protected = guards(&writes, host);
        protected.extend(reads.iter().filter(|_| !writes.is_empty()).cloned());
        out.sift(&mut reads, &Cover::of(&patterns, host), host);
        if !writes.is_empty() {
            out.advise_on_absent_guards();
        }
        out.hide_workspace_if_covered(&hidden, &[&reads, &writes], host)?;
        out.paths("files.read", &reads)?;
        out.paths("files.write", &writes)?;
        out.paths("files.protect", &protected)?;
        out.paths("files.hide", &hidden)
    }
}

fn guards<'a>(writes: &[Target<'a>], host: &Host) -> Vec<Target<'a>> {
    let trees = writes.iter().filter(|tree| !tree.is_glob && !tree.is_file(host));
    let guards =
        trees.flat_map(|tree| GUARDED.map(|name| Target::literal(name, &tree.from).beneath(tree)));
    let guards = guards.flat_map(|guard| [guard.git_directory(host), Some(guard)]).flatten();
    guards.map(|guard| guard.because("always read-only in Codex")).collect()
}
