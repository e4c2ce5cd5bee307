//! An agent's shell tool: it runs the model's commands in one session, and answers each with text
//! that says what happened, so that the model does not retry what the sandbox denies.
//!
//! ```sh
//! cargo run -p provebox --example shell_tool -- 'echo kept > "$TMPDIR/note"' \
//!     'cat "$TMPDIR/note"; touch /etc/note'
//! ```

use std::time::Duration;

use provebox::{Policy, Sandbox, Session};

async fn shell(session: &Session, script: &str) -> String {
    let outcome = session.command("/bin/sh").args(["-c", script]).output().await;
    let mut answer = String::from_utf8_lossy(&outcome.stdout).into_owned();
    answer += &String::from_utf8_lossy(&outcome.stderr);
    if let Some(code) = outcome.exit_code {
        answer += &format!("[exit code {code}]\n");
    }
    // A timeout, a limit, or the end of the session.
    if let Some(reason) = &outcome.reason {
        answer += &format!("[{reason}]\n");
    }
    for denial in &outcome.denials {
        answer += &format!("[sandbox: {denial}]\n");
    }
    answer
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let policy = Policy::workspace(".").timeout(Duration::from_secs(120)).keep_output(16 << 10);
    // If this host cannot enforce the policy, that shows now and not at the model's first call.
    let session = Sandbox::new(policy).session().await.map_err(|error| error.to_string())?;
    // Each argument stands for one call of the model's.
    for script in std::env::args().skip(1) {
        print!("{}", shell(&session, &script).await);
    }
    Ok(session.stop().await?)
}
