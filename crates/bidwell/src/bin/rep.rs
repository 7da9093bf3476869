//! The daemon of a cell.

use std::process::ExitCode;

fn main() -> ExitCode {
    bidwell_supervisor::run_if_helper();
    bidwell_rep::run_if_shim();
    match bidwell_rep::run(bidwell_daemon::settings::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
