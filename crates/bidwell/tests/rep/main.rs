//! One rep, through its real binary.

mod alone;
mod harness;
mod health;
mod joining;
mod processes;
mod settings;
