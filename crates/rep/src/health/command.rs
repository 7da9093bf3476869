//! A probe that runs a command, whose last words are the cause of a failure.

use std::time::Duration;

use bidwell_api::Health;
use bidwell_api::exec::{End, Start};
use bidwell_api::reports::Holding;
use bidwell_control::rep::Finding;
use bidwell_supervisor::Masker;
use futures::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;

use super::within;
use crate::commands::{Entrance, Event, Running};
use crate::processes::Processes;

const MAX_CAUSE_BYTES: usize = 256;
/// A slow engine must not make a check look as if its rep had stalled.
const COUNTED_SETUP: Duration = Duration::from_millis(200);

/// Moves `began` forward if the cell was slow to start the command.
pub async fn probe(
    processes: &Processes,
    health: &Health,
    holding: &Holding,
    began: &mut Instant,
) -> Finding {
    attempt(processes, health, holding, began)
        .await
        .unwrap_or_else(|error| Finding::Inconclusive(format!("{error:#}")))
}

async fn attempt(
    processes: &Processes,
    health: &Health,
    holding: &Holding,
    began: &mut Instant,
) -> anyhow::Result<Finding> {
    let entrance = Entrance::open(processes, holding).await?;
    let start = Start { command: entrance.expand(&health.command), terminal: None };
    let masker = entrance.masker();
    let mut maskers = [masker.clone(), masker];
    let Running { mut input, mut events, .. } = entrance.run(start).await?;
    *began = (*began).max(Instant::now() - COUNTED_SETUP);
    drop(input.shutdown().await);
    drop(input);
    let mut tail = Vec::new();
    let finish = async {
        loop {
            match events.next().await? {
                Event::Ended(end) => return Some(end),
                Event::Output(stream, bytes) => match &mut maskers[stream as usize] {
                    Some(masker) => tail.extend(masker.push(&bytes)),
                    None => tail.extend_from_slice(&bytes),
                },
            }
            tail.drain(..tail.len().saturating_sub(MAX_CAUSE_BYTES));
        }
    };
    let what = match within(health.timeout, finish).await.flatten() {
        Some(End { exit_code: 0, .. }) => return Ok(Finding::Passed),
        Some(End { exit_code: End::BROKEN, error: Some(cause) }) => anyhow::bail!(cause),
        Some(End { error: Some(cause), .. }) => format!("could not start: {cause}"),
        Some(End { exit_code, .. }) => format!("exited with code {exit_code}"),
        None => format!("did not end within {}", health.timeout),
    };
    tail.extend(maskers.iter_mut().flatten().flat_map(Masker::finish));
    Ok(Finding::Failed(match one_line(&tail) {
        words if words.is_empty() => format!("the check {what}"),
        words => format!("the check {what}: {words}"),
    }))
}

fn one_line(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output).replace(char::is_control, " ");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
