//! `provebox._native`: the library, for the Python package around it. That package's own modules are
//! the public interface, and `_native.pyi` describes this one to them.
#![cfg(unix)]

mod callback;
mod checkpoint;
mod error;
mod policy;
mod run;
mod sandbox;
mod secret;
mod session;
mod sys;
mod task;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::checkpoint::Checkpoints;
    #[pymodule_export]
    use crate::policy::Policy;
    #[pymodule_export]
    use crate::run::{Child, Command, Ended};
    #[pymodule_export]
    use crate::sandbox::{Sandbox, doctor};
    #[pymodule_export]
    use crate::session::Session;
    #[pymodule_export]
    use crate::task::Task;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
