//! The commands and the flags that they share.

use std::path::PathBuf;

use bidwell_core::JobName;
use clap::{Parser, Subcommand};

use crate::commands::{audit, backup, cells, change, logs, run, status, token};
use crate::{connect, dev, job};

const FIRST_STEPS: &str = "\
First steps:
  bidwell dev                  start a cluster on this machine
  bidwell run -- echo hello    run a task on it, from another terminal";

/// Runs services and batch tasks on a cluster of Linux hosts.
#[derive(Parser)]
#[command(name = "bidwell", version, after_help = FIRST_STEPS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    #[command(flatten)]
    pub target: connect::Target,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process has one")]
pub enum Command {
    /// Run a cluster on this machine until Ctrl-C
    Dev(dev::Args),
    /// Run many simulated cells in one process
    Fleet(bidwell_rep::FleetSettings),
    /// Make an auctioneer's data folder from a backup
    Restore(backup::RestoreArgs),
    #[command(flatten)]
    Cluster(ClusterCommand),
}

/// The commands that call an auctioneer.
#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Run a job file or a command, and wait for it
    Run(run::Args),
    /// Show a job's defaults and where it would run, changing nothing
    Plan(job::Source),
    /// List the jobs, or the instances of one
    Status(status::Args),
    /// Explain why a job waits, crashes or failed
    Why { job: JobName },
    /// Print what a job wrote
    Logs(logs::Args),
    /// Show what instances use, beside what they reserved
    Usage(crate::commands::usage::Args),
    /// Run a command, or a shell, inside a running instance
    Exec(crate::commands::exec::Args),
    /// List where ready instances can be reached
    Discover { job: Option<JobName> },
    /// List the cells, or remove some
    Cells(cells::Args),
    /// Print the command that joins a host to the cluster
    JoinCommand,
    /// Change how many instances a job has
    Scale {
        #[command(flatten)]
        args: change::Args,
        #[arg(allow_negative_numbers = true)]
        count: u32,
    },
    /// Stop a job, keeping its spec, history and logs
    Stop(change::Args),
    /// Start a stopped job
    Start(change::Args),
    /// Replace a service's instances, or run a task job afresh
    Restart(change::Args),
    /// Stop a job and remove it
    Rm { job: JobName },
    /// Stop a job's instances that this auctioneer did not start, as after a restore
    StopStrays { job: JobName },
    /// Set, list and remove secrets
    Secret(crate::commands::secret::Args),
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(token::Action),
    /// Show who changed what
    Audit(audit::Args),
    /// Save the cluster's state, tokens and keys to a file
    Backup { file: PathBuf },
}
