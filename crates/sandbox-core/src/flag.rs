//! The options that messages name. A library caller knows each by the policy's method of that name.

use std::fmt;

macro_rules! flags {
    ($($variant:ident $spelling:literal,)*) => {
        /// An option of `provebox run`. This is the one place in the library that spells them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Flag {
            $(#[doc = $spelling] $variant,)*
        }

        impl Flag {
            /// All of them.
            pub const ALL: &[Flag] = &[$(Flag::$variant,)*];

            /// With its dashes.
            pub fn spelling(self) -> &'static str {
                match self {
                    $(Flag::$variant => $spelling,)*
                }
            }
        }
    };
}

flags! {
    AddressSpace "--address-space",
    AllowHost "--allow-host",
    AllowHttp "--allow-http",
    AllowPort "--allow-port",
    AllowSocket "--allow-socket",
    Backend "--backend",
    Checkpoint "--checkpoint",
    CpuTime "--cpu-time",
    TotalCpuTime "--total-cpu-time",
    Create "--create",
    Cwd "--cwd",
    DenyHost "--deny-host",
    Env "--env",
    FileSize "--file-size",
    Hide "--hide",
    HideGlob "--hide-glob",
    Image "--image",
    KeepOutput "--keep-output",
    MaxOutput "--max-output",
    Memory "--memory",
    Net "--net",
    Outcome "--outcome",
    Processes "--processes",
    Profile "--profile",
    Protect "--protect",
    ProtectGlob "--protect-glob",
    Publish "--publish",
    Read "--read",
    Require "--require",
    Scratch "--scratch",
    Secret "--secret",
    Timeout "--timeout",
    Waive "--waive",
    Workspace "--workspace",
    Write "--write",
}

impl Flag {
    /// Without its dashes, as a message about a policy file names it.
    pub(crate) fn name(self) -> &'static str {
        self.spelling().trim_start_matches('-')
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.spelling())
    }
}
