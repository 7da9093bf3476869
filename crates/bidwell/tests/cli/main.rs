//! The command line, through the real binaries and on `bidwell dev`.

mod dev;
mod files;
mod services;
mod support;
mod tasks;
