//! The command line, through the real binaries and on `bidwell dev`.

mod dev;
mod exec;
mod files;
mod mistakes;
mod sending;
mod services;
mod solve;
mod support;
mod tasks;
mod trouble;
