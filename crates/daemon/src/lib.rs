//! Plumbing that both daemons share: settings, HTTP, TLS, tokens, files and time.

mod clock;
pub mod files;
pub mod http;
mod process;
pub mod settings;
pub mod tls;
pub mod tokens;

pub use clock::Clock;
pub use process::{raise_file_limit, seed, shutdown_signal};
