//! Plumbing that both daemons share: settings, HTTP, tokens, files and time.

mod clock;
pub mod files;
pub mod http;
mod process;
pub mod settings;
pub mod tokens;

pub use clock::Clock;
pub use process::{raise_file_limit, seed, shutdown_signal};
