//! Runs a command in an instance's context, for a health check or for `exec`.

mod container;
mod process;

use std::pin::Pin;

use axum::body::Bytes;
use bidwell_api::exec::{End, Start, Window};
use bidwell_api::reports::Holding;
use bidwell_api::{Launch, Stream};
use bidwell_supervisor::Masker;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::io::AsyncWrite;

use crate::environment::Variables;
use crate::processes::Processes;
use crate::scripts::expand_command;

pub struct Running {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub resize: Box<dyn Fn(Window) -> BoxFuture<'static, ()> + Send + Sync>,
    /// Its last is [`Event::Ended`]. Dropping it before then ends the command and its children.
    pub events: BoxStream<'static, Event>,
}

pub enum Event {
    Output(Stream, Bytes),
    Ended(End),
}

/// An instance that is ready to take one command.
pub struct Entrance {
    /// Those of its variables that Bidwell set.
    own: Variables,
    masked: Vec<Vec<u8>>,
    way: Way,
}

enum Way {
    Process(process::Runner),
    Container(container::Target),
}

impl Entrance {
    /// A failure here is the cell's, or means that the instance has ended.
    pub async fn open(processes: &Processes, holding: &Holding) -> anyhow::Result<Self> {
        let (runner, context) = process::Runner::summon(processes, holding.id).await?;
        let (way, env) = if holding.image.is_some() {
            let (target, env) = container::Target::find(processes.engine(), holding.id).await?;
            (Way::Container(target), env)
        } else {
            (Way::Process(runner), context.env)
        };
        let ports: Vec<_> = holding.ports.keys().map(Launch::port_variable).collect();
        let is_own = |name: &String| name.starts_with("BIDWELL_") || ports.contains(name);
        Ok(Self {
            own: env.into_iter().filter(|(name, _)| is_own(name)).collect(),
            masked: context.masked,
            way,
        })
    }

    /// As a job's own `command` is.
    pub fn expand(&self, words: &[String]) -> Vec<String> {
        expand_command(&[], words, &self.own)
    }

    /// Hides the instance's secrets in one stream of output.
    pub fn masker(&self) -> Option<Masker> {
        Masker::new(&self.masked)
    }

    pub async fn run(self, start: Start) -> anyhow::Result<Running> {
        match self.way {
            Way::Process(runner) => runner.run(start),
            Way::Container(target) => target.run(start).await,
        }
    }
}
