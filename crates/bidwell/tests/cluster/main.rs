//! Whole clusters of the real binaries, driven over HTTP as a user would.

mod accounting;
mod bad_input;
mod callbacks;
mod cell_loss;
mod dry_runs;
mod duplicates;
mod harness;
mod job_routes;
mod placement;
mod restarts;
mod services;
mod settings;
mod start_failures;
mod store;
mod tasks;
