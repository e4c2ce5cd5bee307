//! `provebox mcp`: one session, offered to an agent as an MCP server on stdin and stdout.

mod arguments;
mod catalog;
mod command;
mod diff;
mod files;
mod input;
mod keeper;
mod server;
mod text;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use provebox::{Error, Policy, Sandbox};
use rmcp::service::ServerInitializeError;
use tokio::time::timeout;

use self::diff::History;
use self::input::Input;
use self::keeper::Keeper;
use self::server::Server;
use crate::policy::PolicyArgs;
use crate::print;
use crate::run::make_room_for_descriptors;
use crate::signals::Signals;

/// How long a call may take if the policy sets no timeout.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// The bytes that are kept of each stream if the policy does not say.
const DEFAULT_KEEP_OUTPUT: u64 = 16 << 10;
/// How long a client that has closed our stdin may take to read the last replies.
const LINGER: Duration = Duration::from_secs(1);

const AFTER_HELP: &str = "\
The tools are run, read_file, write_file, list_files and diff, which needs --checkpoint. All work
inside one session, and none can widen its policy. Cancelling a request ends its command, and
closing stdin ends the session.

Without --profile or --policy, the profile is agent.

Without --timeout a command gets 2m unless its call asks for another time. With it, no call can ask
for more. Without --keep-output, 16K of each output is kept.

Examples:
  provebox mcp
  provebox mcp --workspace ~/project --allow-host mirror.example.com --hide .env";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
}

/// What a tool tells the model. `Err` is marked as a failed call.
type Reply = Result<String, String>;

// These attributes keep the server's code and its large stack frame off the path of `provebox run`.
#[cold]
#[inline(never)]
pub(crate) fn main(Args { policy }: Args) -> u8 {
    let served = policy.or_profile("agent").into_policy().and_then(|policy| {
        provebox::run_to_the_end(serve(policy))
            .map_err(|error| Error::broken(format!("cannot start the server: {error}")))?
    });
    served.map(|()| 0).unwrap_or_else(|error| {
        print::complain(error);
        print::FAILED
    })
}

async fn serve(policy: Policy) -> Result<(), Error> {
    // A profile can set limits too, so only the resolved policy shows which are missing.
    let limits = *Sandbox::new(policy.clone()).plan()?.limits();
    let policy = policy
        .timeout(limits.timeout.unwrap_or(DEFAULT_TIMEOUT))
        .keep_output(limits.keep_output.unwrap_or(DEFAULT_KEEP_OUTPUT));
    let sandbox = Sandbox::new(policy);
    let session = Arc::new(sandbox.session().await?);
    make_room_for_descriptors();

    let keeper = Arc::new(Keeper::new(sandbox.clone(), Arc::clone(&session)));
    let server = Server::new(Arc::clone(&keeper), History::new(sandbox), &session, limits.timeout);
    drop(session);
    let mut signals = match Signals::catch() {
        Ok(signals) => signals,
        Err(error) => {
            keeper.stop().await?;
            return Err(Error::broken(format!("cannot watch for signals: {error}")));
        }
    };
    let (input, closed) = Input::new();
    let mut talk = pin!(talk(server, input));
    tokio::select! {
        talked = &mut talk => keeper.stop().await.and(talked),
        Ok(()) = closed => {
            let stopped = keeper.stop().await;
            stopped.and(timeout(LINGER, talk).await.unwrap_or(Ok(())))
        }
        signal = poll_fn(|context| signals.poll_next(context)) => {
            keeper.stop().await.unwrap_or_else(print::complain);
            signals.succumb_to(signal)
        }
    }
}

/// Answers the client until it leaves.
async fn talk(server: Server, input: Input) -> Result<(), Error> {
    // rmcp's own errors are not printed, since their text would link a `Debug` for every message.
    match rmcp::serve_server(server, (input, tokio::io::stdout())).await {
        Ok(service) => service.waiting().await.map(drop).map_err(Error::failed),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(_) => Err(Error::broken(
            "the MCP handshake failed; have an MCP client start this command, with the stdio \
             transport",
        )),
    }
}
