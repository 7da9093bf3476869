//! `bidwell secret`.

mod input;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bidwell_api::client::Client;
use bidwell_api::{Change, Page, PageQuery, SecretChanged, SecretQuery, SecretStatus};
use bidwell_core::{JobName, Key};

use crate::output::text::ago;
use crate::output::{Output, Table};
use crate::poll::all_pages;

/// How many of a secret's jobs fit in its row.
const SHOWN_JOBS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Whose secrets [default: the token's team, if it has just one]
    #[arg(long, global = true)]
    team: Option<Key>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Store a value from a hidden prompt, standard input or a file
    ///
    /// One line of text loses its line ending and any byte order mark. Anything else, such as a
    /// key file, is stored byte for byte.
    Set {
        name: String,
        /// Caught here, so that no error repeats it.
        #[arg(hide = true)]
        value: Vec<String>,
        /// Read the value from this file
        #[arg(long, value_name = "FILE")]
        from_file: Option<PathBuf>,
        /// Keep even a single line's ending
        #[arg(long)]
        exact: bool,
    },
    /// List the secrets and the jobs that use them, without their values
    List,
    /// Remove a secret that no job uses
    Rm { name: Key },
}

pub async fn secret(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    let Args { action, team } = args;
    let changed = match action {
        Action::Set { name, value, from_file, exact } => {
            ensure!(
                value.is_empty() && !name.contains('='),
                "a value is never an argument, which other users and the shell's history would \
                 see; type it at the prompt, pipe it in, or use --from-file"
            );
            let name: Key = name.parse()?;
            let value = input::read(&name, from_file.as_deref(), exact).await?;
            client.set_secret(team.as_ref(), &name, &value).await?
        }
        Action::Rm { name } => client.remove_secret(team.as_ref(), &name).await?,
        Action::List => return list(team, client, output).await,
    };
    output.show(&changed, || describe_change(&changed))?;
    Ok(ExitCode::SUCCESS)
}

async fn list(team: Option<Key>, client: &Client, output: Output) -> Result<ExitCode> {
    let items = all_pages(async |PageQuery { limit, after }| {
        client.secrets(&SecretQuery { team: team.clone(), limit, after }).await
    });
    let secrets = Page { items: items.await?, next: None };
    output.show(&secrets, || describe(&secrets.items))?;
    Ok(ExitCode::SUCCESS)
}

fn describe_change(SecretChanged { id, change, restart }: &SecretChanged) -> String {
    let what = match change {
        Change::Created => "created",
        Change::Unchanged => "unchanged",
        Change::Removed => "removed",
        Change::Updated if restart.is_empty() => "updated",
        Change::Updated => "updated; running instances keep the old value until they start again:",
    };
    let commands: String = restart.iter().map(|job| format!("\n  bidwell restart {job}")).collect();
    format!("{id}: {what}{commands}")
}

fn describe(secrets: &[SecretStatus]) -> String {
    if secrets.is_empty() {
        return "No secrets yet. `bidwell secret set NAME` stores one.".into();
    }
    let mut table = Table::new(["SECRET", "TEAM", "SET", "JOBS"]);
    for SecretStatus { id, set_by, set_at, jobs, job_count, .. } in secrets {
        let first: Vec<_> = jobs.iter().take(SHOWN_JOBS).map(JobName::as_str).collect();
        let jobs = match *job_count {
            0 => "-".into(),
            1..=SHOWN_JOBS => first.join(", "),
            all => format!("{} and {} more", first.join(", "), all - SHOWN_JOBS),
        };
        let team = id.team.as_ref().map_or("-", Key::as_str).into();
        table.row([id.name.to_string(), team, format!("{} by {set_by}", ago(*set_at)), jobs]);
    }
    table.to_string()
}
