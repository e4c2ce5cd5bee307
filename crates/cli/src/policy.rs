//! The options that make a policy, for every subcommand that takes one.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use provebox::{Control, Error, Network, Policy, parse_duration, parse_size};

// The parser would note every value once more for the group that it makes of a struct.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct PolicyArgs {
    /// Start from this TOML policy; the other options add to it
    #[arg(long, value_name = "FILE", help_heading = "Policy")]
    policy: Vec<PathBuf>,
    /// workspace, agent, read-only, hermetic, untrusted, or one of yours [default: workspace]
    #[arg(long, value_name = "NAME", help_heading = "Policy")]
    profile: Vec<String>,

    /// The writable directory [default: the current directory]
    #[arg(long, value_name = "DIR", help_heading = "Files")]
    workspace: Option<PathBuf>,
    /// Where the command starts [default: the workspace]
    #[arg(long, value_name = "DIR", help_heading = "Files")]
    cwd: Option<PathBuf>,
    /// Make PATH readable
    #[arg(short, long, value_name = "PATH", help_heading = "Files")]
    read: Vec<PathBuf>,
    /// Make PATH readable and writable
    #[arg(short, long, value_name = "PATH", help_heading = "Files")]
    write: Vec<PathBuf>,
    /// Like --write, for an output directory that is made if it is missing
    #[arg(long, value_name = "DIR", help_heading = "Files")]
    create: Vec<PathBuf>,
    /// Keep PATH from being changed, moved or created, even inside a write grant
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    protect: Vec<PathBuf>,
    /// Protect PATH, and keep its content from being read
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    hide: Vec<PathBuf>,

    /// Protect what matches GLOB at the start, such as '**/*.lock'
    #[arg(long, value_name = "GLOB", help_heading = "Files")]
    protect_glob: Vec<String>,
    /// Hide what matches GLOB at the start, such as '**/.env'
    #[arg(long, value_name = "GLOB", help_heading = "Files")]
    hide_glob: Vec<String>,
    /// Keep temp files and caches in DIR from run to run
    #[arg(long, value_name = "DIR", help_heading = "Files")]
    scratch: Option<PathBuf>,
    /// Record the workspace first, for `provebox diff` and `provebox undo`
    #[arg(long, help_heading = "Files")]
    checkpoint: bool,

    /// The network in reach: none, loopback or open [default: none]
    #[arg(long, value_name = "MODE", help_heading = "Network and environment")]
    net: Option<Network>,
    /// Reach HOST through a proxy; '*.example.com' matches subdomains [default ports: 80, 443]
    #[arg(long, value_name = "HOST[:PORT]", help_heading = "Network and environment")]
    allow_host: Vec<String>,
    /// Refuse HOST, even where --allow-host matches it
    #[arg(long, value_name = "HOST[:PORT]", help_heading = "Network and environment")]
    deny_host: Vec<String>,
    /// Allow only such requests to HOST, as in 'GET,HEAD example.com/repos/me/**'
    #[arg(long, value_name = "METHODS HOST/PATH", help_heading = "Network and environment")]
    allow_http: Vec<String>,
    /// Let the command use the variable NAME at HOST, and never see its value
    #[arg(long, value_name = "NAME@HOST[:PORT]", help_heading = "Network and environment")]
    secret: Vec<String>,
    /// Reach the host's 127.0.0.1:PORT directly
    #[arg(long, value_name = "PORT", value_parser = parse_port, help_heading = "Network and environment")]
    allow_port: Vec<u16>,
    /// Serve the command's PORT on the host's 127.0.0.1:PORT
    #[arg(long, value_name = "PORT", value_parser = parse_port, help_heading = "Network and environment")]
    publish: Vec<u16>,
    /// Reach one Unix socket of the host's
    #[arg(long, value_name = "PATH", help_heading = "Network and environment")]
    allow_socket: Vec<PathBuf>,
    /// Pass one of the caller's variables, or set one
    #[arg(short, long, value_name = "NAME[=VALUE]", help_heading = "Network and environment")]
    env: Vec<OsString>,
    /// Withhold a variable that the profile would pass
    #[arg(long, value_name = "NAME", help_heading = "Network and environment")]
    unset_env: Vec<OsString>,

    /// End the run after this long, such as 500ms, 10s or 2m
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    timeout: Option<Duration>,
    /// End the run when stdout or stderr exceeds this, such as 64K or 10MB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    max_output: Option<u64>,
    /// Keep the first and last half of SIZE of each output, and let the command go on
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    keep_output: Option<u64>,
    /// Kill any one process that has used this much CPU time, rounded up to seconds
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    cpu_time: Option<Duration>,
    /// End the run when its processes together have used this much CPU time
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    total_cpu_time: Option<Duration>,
    /// End the run when its processes together really use more than this
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    memory: Option<u64>,
    /// Let no process map more than this; Node and the JVM need gigabytes
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    address_space: Option<u64>,
    /// Let no file grow past this
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    file_size: Option<u64>,
    /// Let this run have at most N processes and threads at one time
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    processes: Option<u64>,

    /// Run on this backend or not at all; `provebox doctor` lists them [default: auto]
    #[arg(long, value_name = "NAME", help_heading = "Enforcement")]
    backend: Option<String>,
    /// Run in this Docker image [default: the host's system directories]
    #[arg(long, value_name = "NAME", help_heading = "Enforcement")]
    image: Option<String>,
    /// Accept a backend that has not proved CONTROL
    #[arg(long, value_name = "CONTROL", help_heading = "Enforcement")]
    waive: Vec<Control>,
    /// Refuse unless CONTROL is enforced in full, with no gap
    #[arg(long, value_name = "CONTROL", help_heading = "Enforcement")]
    require: Vec<Control>,
    /// Report every denied write and connection, even those that the command keeps quiet about
    #[arg(long, help_heading = "Enforcement")]
    trace: bool,
}

impl PolicyArgs {
    /// Rests the policy on `profile`, unless a profile or a file is named.
    #[cfg(all(feature = "mcp", unix))]
    pub(crate) fn or_profile(mut self, profile: &str) -> Self {
        if self.policy.is_empty() && self.profile.is_empty() {
            self.profile.push(profile.into());
        }
        self
    }

    pub(crate) fn into_policy(self) -> Result<Policy, Error> {
        let mut policy = Policy::from_files(&self.policy)?;
        policy = self.profile.iter().try_fold(policy, |policy, name| policy.extends(name))?;
        policy = self.workspace.into_iter().fold(policy, Policy::with_workspace);
        policy = self.cwd.into_iter().fold(policy, Policy::cwd);
        policy = self.read.into_iter().fold(policy, Policy::read);
        policy = self.write.into_iter().fold(policy, Policy::write);
        policy = self.protect.into_iter().fold(policy, Policy::protect);
        policy = self.hide.into_iter().fold(policy, Policy::hide);
        policy = self.create.into_iter().fold(policy, Policy::create);
        policy = self.protect_glob.into_iter().fold(policy, Policy::protect_glob);
        policy = self.hide_glob.into_iter().fold(policy, Policy::hide_glob);
        policy = self.scratch.into_iter().fold(policy, Policy::scratch);
        policy = self.net.into_iter().fold(policy, Policy::network);
        policy = self.allow_host.into_iter().fold(policy, Policy::allow_host);
        policy = self.deny_host.into_iter().fold(policy, Policy::deny_host);
        policy = self.allow_http.into_iter().fold(policy, Policy::allow_http);
        // The parser's own error would quote the text, which may be a value given by mistake.
        policy = self
            .secret
            .iter()
            .try_fold(policy, |policy, it| it.parse().map(|it| policy.secret(it)))?;
        policy = self.allow_port.into_iter().fold(policy, Policy::allow_port);
        policy = self.publish.into_iter().fold(policy, Policy::publish);
        policy = self.allow_socket.into_iter().fold(policy, Policy::allow_socket);
        policy = self.env.into_iter().fold(policy, with_variable);
        policy = self.unset_env.into_iter().fold(policy, Policy::unset_env);
        policy = self.timeout.into_iter().fold(policy, Policy::timeout);
        policy = self.max_output.into_iter().fold(policy, Policy::max_output);
        policy = self.keep_output.into_iter().fold(policy, Policy::keep_output);
        policy = self.cpu_time.into_iter().fold(policy, Policy::cpu_time);
        policy = self.total_cpu_time.into_iter().fold(policy, Policy::total_cpu_time);
        policy = self.memory.into_iter().fold(policy, Policy::memory);
        policy = self.address_space.into_iter().fold(policy, Policy::address_space);
        policy = self.file_size.into_iter().fold(policy, Policy::file_size);
        policy = self.processes.into_iter().fold(policy, Policy::processes);
        policy = self.backend.into_iter().fold(policy, Policy::backend);
        policy = self.image.into_iter().fold(policy, Policy::image);
        policy = if self.trace { policy.trace() } else { policy };
        policy = if self.checkpoint { policy.checkpoint() } else { policy };
        policy = self.require.into_iter().fold(policy, Policy::require);
        Ok(self.waive.into_iter().fold(policy, Policy::waive))
    }
}

fn parse_count(text: &str) -> Result<u64, &'static str> {
    let count = text.trim().parse::<std::num::NonZeroU32>();
    count.map(|count| count.get().into()).or(Err("write a whole number above zero, such as 64"))
}

fn parse_port(text: &str) -> Result<u16, &'static str> {
    let port = text.parse().ok().filter(|&port| port != 0);
    port.ok_or("give one port from 1 to 65535, which is the same inside and outside")
}

fn with_variable(policy: Policy, variable: OsString) -> Policy {
    match split_at_equals(&variable) {
        Some((name, value)) => policy.env(name, value),
        None => policy.pass_env(variable),
    }
}

#[cfg(unix)]
pub(crate) fn split_at_equals(text: &OsStr) -> Option<(&OsStr, &OsStr)> {
    use std::os::unix::ffi::OsStrExt;
    let bytes = text.as_bytes();
    let at = bytes.iter().position(|&byte| byte == b'=')?;
    Some((OsStr::from_bytes(&bytes[..at]), OsStr::from_bytes(&bytes[at + 1..])))
}

#[cfg(windows)]
fn split_at_equals(text: &OsStr) -> Option<(OsString, OsString)> {
    use std::os::windows::ffi::{OsStrExt, OsStringExt};
    let units: Vec<u16> = text.encode_wide().collect();
    let at = units.iter().position(|&unit| unit == u16::from(b'='))?;
    Some((OsString::from_wide(&units[..at]), OsString::from_wide(&units[at + 1..])))
}

#[cfg(test)]
mod tests {
    use clap::Args;

    #[test]
    fn every_option_that_the_library_names_exists() {
        let command = crate::run::Args::augment_args(clap::Command::new("run"));
        for flag in provebox::Flag::ALL {
            let name = flag.spelling().strip_prefix("--");
            assert!(command.get_arguments().any(|arg| arg.get_long() == name), "{flag}");
        }
    }
}
