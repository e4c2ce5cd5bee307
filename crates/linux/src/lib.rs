//! Internal to provebox.

/// The probes' actor.
pub const ACTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/actor"));
