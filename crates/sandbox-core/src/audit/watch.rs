//! Our end of a run's watcher.

use std::io;
use std::path::Path;
use std::time::Duration;

use provebox_git::{Journal, News, Watcher};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::{denial, guard_again};
use crate::text::show;
use crate::{Access, Control, DenialLog, Flag, Remedy, Running};

/// How long a dismissed watcher may take to end.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Watch {
    watcher: Watcher,
    socket: UnixStream,
    received: Vec<u8>,
    findings: DenialLog,
}

impl Watch {
    pub(super) fn start(
        journal: &Journal,
        state_dir: Option<&Path>,
        findings: DenialLog,
    ) -> io::Result<Self> {
        let (watcher, socket) = Watcher::start(journal, state_dir)?;
        let socket = UnixStream::from_std(socket)?;
        Ok(Watch { watcher, socket, received: Vec::new(), findings })
    }

    /// Returns the reason once the run must be ended.
    pub(super) async fn attend(&mut self, running: &dyn Running) -> String {
        while let Some(news) = self.next().await {
            match news {
                News::Report(report) => self.findings.report(denial(&report, "")),
                News::Replaced(path) if guard_again(running, &path, Access::Read).await => {}
                News::Replaced(path) => {
                    return format!(
                        "the run was ended, since {} was replaced from outside and this backend \
                         could not guard it again; run the command again, or use a backend that \
                         proves protect-absent, with {}",
                        show(&path),
                        Remedy::new(Flag::Require, Control::ProtectAbsent.name())
                    );
                }
                News::Persists(path) => {
                    return format!(
                        "the run was ended, since the command kept making {} into what git would \
                         run outside the sandbox",
                        show(&path)
                    );
                }
            }
        }
        "the run was ended, since the process that watches git's files is gone; do not kill \
         `git-watcher`, and let your security policy execute memory files"
            .to_owned()
    }

    /// Ends the watcher, and hears the rest of its reports.
    pub(super) async fn dismiss(mut self) {
        self.watcher.dismiss();
        let rest = async {
            while let Some(news) = self.next().await {
                if let News::Report(report) = news {
                    self.findings.report(denial(&report, ""));
                }
            }
        };
        if timeout(PATIENCE, rest).await.is_ok() {
            self.watcher.reap();
        }
    }

    /// `None` once the watcher has ended.
    async fn next(&mut self) -> Option<News> {
        loop {
            if let Some(news) = News::take(&mut self.received) {
                return Some(news);
            }
            self.socket.read_buf(&mut self.received).await.ok().filter(|&count| count > 0)?;
        }
    }
}
