//! Internal to provebox: the allow-list proxy and the port relays. Nothing here is a stable
//! interface.
//!
//! An [`Egress`] carries the connections of one run, on a thread of its own. A backend starts it in
//! one of two ways:
//!
//! - If the run has a network of its own, the backend listens there on [`ports_inside`] and calls
//!   [`Egress::for_own_network`]. Nobody else can reach those listeners.
//! - If the run shares the host's loopback, [`Egress::on_host`] listens there and demands a secret.
//!   The backend lets the command connect to that port and to the allowed ports, and to no other.
//!
//! Either way [`Proxy::announce`] tells the command where the proxy is.
//!
//! A module uses only those in the rows below its own:
//!
//! | Modules | Job |
//! |---|---|
//! | `service` | The run's thread |
//! | `serve` | Accepting connections |
//! | `http`, `socks` | The two protocols of the proxy |
//! | `tunnel` | Carrying bytes both ways |
//! | `screen`, `inspect` | Checking the host names in those bytes, or reading each request in them |
//! | `vet` | Applying the rules and the secrets to one request |
//! | `dial`, `flow` | Connecting by the rules, and carrying bytes one way |
//! | `context` | What a run's connections share |
//! | `vault`, `authority` | The run's secrets, and its certificates |
//! | `message`, `trust` | HTTP messages, and files of trusted certificates |
//! | `upstream`, `splice` | The caller's own proxy, and moving bytes without a copy |
//! | `inside`, `socks_wire`, `tls`, `scrub` | The backend's side, message formats, and finding a value in a stream |
//! | `address`, `budget`, `judge`, `stream` | The proxy's address, the process's descriptors, the caller's answers, and one connection |
#![forbid(unsafe_code)]

mod address;
#[cfg(feature = "tls")]
mod authority;
mod budget;
mod context;
mod dial;
mod flow;
mod http;
mod inside;
#[cfg(feature = "tls")]
mod inspect;
mod judge;
mod message;
mod screen;
mod scrub;
mod serve;
mod service;
mod socks;
mod socks_wire;
#[cfg(target_os = "linux")]
mod splice;
mod stream;
#[cfg(test)]
mod tests;
mod tls;
#[cfg(feature = "tls")]
mod trust;
mod tunnel;
mod upstream;
mod vault;
mod vet;

pub use address::{Proxy, ports_inside};
#[cfg(feature = "tls")]
pub use authority::cryptography;
pub use inside::{Closing, Dialer, Listener, SocketListener};
pub use service::Egress;
pub use stream::Stream;
