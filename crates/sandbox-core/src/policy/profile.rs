//! The built-in profiles.

use super::Policy;

/// What a policy starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub(crate) enum Profile {
    #[default]
    Workspace,
    ReadOnly,
    Hermetic,
    Untrusted,
    Agent,
}

impl Profile {
    pub(crate) const ALL: [Profile; 5] = [
        Profile::Workspace,
        Profile::Agent,
        Profile::ReadOnly,
        Profile::Hermetic,
        Profile::Untrusted,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Profile::Workspace => "workspace",
            Profile::Agent => "agent",
            Profile::ReadOnly => "read-only",
            Profile::Hermetic => "hermetic",
            Profile::Untrusted => "untrusted",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Profile::ALL.into_iter().find(|profile| profile.name().eq_ignore_ascii_case(name))
    }

    /// Whether it reads the whole host, rather than only what is declared.
    pub(crate) fn is_open(self) -> bool {
        matches!(self, Profile::Workspace | Profile::Agent | Profile::ReadOnly)
    }

    fn policy(self) -> Policy {
        Policy { profile: Some(self), ..Policy::default() }
    }
}

impl Policy {
    /// For a coding agent: the default policy, with caches that last for each workspace, harmless
    /// git settings that reach the repository, and guards on editors' and agents' settings.
    pub fn agent() -> Self {
        Profile::Agent.policy()
    }

    /// Reads what the default policy does, and writes only private temp space.
    pub fn read_only() -> Self {
        Profile::ReadOnly.policy()
    }

    /// For a build step that declares its inputs and outputs. It reads the system's runtime and
    /// the program's own installation, and nothing else that is not granted, not even the
    /// workspace. `HOME` is private.
    pub fn hermetic() -> Self {
        Profile::Hermetic.policy()
    }

    /// For a stranger's code: [`hermetic`](Policy::hermetic) with a writable workspace, 10 seconds,
    /// 64 processes, files of 64 MiB and 8 MiB of output. It refuses variables that look like
    /// secrets, and a workspace that overlaps a hidden path.
    pub fn untrusted() -> Self {
        Profile::Untrusted.policy()
    }
}
