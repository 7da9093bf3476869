//! `bidwell exec`.

mod session;
mod terminal;

use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bidwell_api::client::Client;
use bidwell_api::exec::{End, Start};
use bidwell_api::{InstanceQuery, InstanceStatus, State};
use bidwell_core::JobName;
use clap::builder::NonEmptyStringValueParser;

use self::terminal::RawMode;
use crate::output::{Output, note};
use crate::poll::all_instances;
use crate::signals::Signals;

#[derive(clap::Args)]
pub struct Args {
    job: JobName,
    /// This instance, counted from 0 [default: the first that runs]
    #[arg(short, long, allow_negative_numbers = true)]
    index: Option<u32>,
    /// This instance, by its id or the end of its id
    #[arg(long, value_name = "ID", conflicts_with = "index", value_parser = NonEmptyStringValueParser::new())]
    instance: Option<String>,
    /// Use pipes even in a terminal
    #[arg(short = 'T', long)]
    no_terminal: bool,
    /// The program and its arguments [default: a shell]
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn exec(args: Args, client: &Client, output: Output) -> Result<ExitCode> {
    let instance = choose(&args, client).await?;
    // A terminal would mix the streams and change line endings, which no file or pipe wants.
    let has_terminal =
        stdin().is_terminal() && stdout().is_terminal() && !args.no_terminal && !output.json;
    let terminal = has_terminal.then(terminal::describe).transpose()?;
    let start = Start { command: args.command, terminal };
    start.validate()?;
    let connection = client.exec(instance.id).await?;
    let session = session::hold(connection, start, output.json.then_some(&instance));
    let end = if has_terminal {
        // Caught, so that the terminal is restored.
        let mut signals = Signals::catch()?;
        let _raw = RawMode::enter()?;
        tokio::select! {
            end = session => end?,
            code = signals.next() => return Ok(code),
        }
    } else {
        session.await?
    };
    end.error.iter().for_each(|error| note(format_args!("error: {error}")));
    output.show(&end, String::new)?;
    Ok(u8::try_from(end.exit_code).unwrap_or(End::BROKEN as u8).into())
}

async fn choose(args: &Args, client: &Client) -> Result<InstanceStatus> {
    let Args { job, index, instance, .. } = args;
    let query = InstanceQuery { index: *index, state: Some(State::Running), ..Default::default() };
    let found = match instance {
        Some(id) => super::instance::find(id, &all_instances(client, job, &query).await?)?.cloned(),
        None => client.instances(job, &query).await?.items.into_iter().next(),
    };
    found.with_context(|| {
        let which = match (index, instance) {
            (Some(index), _) => format!(" with index {index}"),
            (_, Some(id)) => format!(" {id}"),
            (None, None) => String::new(),
        };
        format!("{job} has no running instance{which}; `bidwell status {job}` lists them")
    })
}
