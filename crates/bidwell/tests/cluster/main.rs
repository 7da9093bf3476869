//! Whole clusters of the real binaries, driven over HTTP as a user would.

mod accounting;
mod backups;
mod bad_input;
mod callbacks;
mod cell_loss;
mod credentials;
mod damage;
mod dry_runs;
mod duplicates;
mod full_disk;
mod fuzz;
mod harness;
mod held_room;
mod job_routes;
mod overload;
mod placement;
mod rep_folders;
mod restarts;
mod roles;
mod services;
mod settings;
mod start_failures;
mod store;
mod tasks;
mod tls;
mod tokens;
