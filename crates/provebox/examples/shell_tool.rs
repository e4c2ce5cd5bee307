//! An agent's shell tool: it runs the model's command confined, and answers with text that says
//! what happened, so that the model does not retry what the sandbox denies.
//!
//! ```sh
//! cargo run -p provebox --example shell_tool -- 'ls; touch /etc/note'
//! ```

use std::time::Duration;

use provebox::{Policy, Sandbox};

async fn shell(sandbox: &Sandbox, script: &str) -> String {
    let outcome = sandbox.command("/bin/sh").args(["-c", script]).output().await;
    let mut answer = String::from_utf8_lossy(&outcome.stdout).into_owned();
    answer += &String::from_utf8_lossy(&outcome.stderr);
    if let Some(code) = outcome.exit_code {
        answer += &format!("[exit code {code}]\n");
    }
    // A refusal, a timeout or a limit.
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
    let script = std::env::args().nth(1).ok_or("give a shell command as the one argument")?;
    let policy = Policy::workspace(".").timeout(Duration::from_secs(120)).max_output(1 << 20);
    let sandbox = Sandbox::new(policy);
    // Learn at start-up, and not at the model's first call, if this host cannot enforce it.
    sandbox.check().await.map_err(|error| error.to_string())?;
    print!("{}", shell(&sandbox, &script).await);
    Ok(())
}
