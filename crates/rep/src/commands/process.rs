//! A command beside a process, which its supervisor runs on pipes or a terminal of the rep's.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context as _, Result};
use bidwell_api::exec::{End, Start, Window};
use bidwell_api::{InstanceId, Outcome, Stream};
use bidwell_supervisor::Ending;
use bidwell_supervisor::commands::{Command, Context};
use futures::{FutureExt, StreamExt, future, stream};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender, pipe};
use tokio::net::{UnixListener, UnixStream};

use super::{Event, Running};
use crate::processes::Processes;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 32 << 10;

pub struct Runner(UnixStream);

/// The rep's ends of a command's streams, and then the command's.
struct Streams {
    input: Sender,
    outputs: Vec<(Stream, Receiver)>,
    terminal: Option<OwnedFd>,
    theirs: [OwnedFd; 3],
}

impl Runner {
    pub async fn summon(processes: &Processes, id: InstanceId) -> Result<(Self, Context)> {
        let (_door, listener) = processes.knock(id)?;
        let greeting = async {
            let mut runner = BufReader::new(UnixListener::from_std(listener)?.accept().await?.0);
            let mut line = String::new();
            runner.read_line(&mut line).await?;
            // The parser's error could quote a secret.
            let context = serde_json::from_str(&line).ok().context("the instance is stopping")?;
            Ok((Self(runner.into_inner()), context))
        };
        let answered = tokio::time::timeout(ANSWER_TIMEOUT, greeting).await;
        answered.ok().context("the instance's supervisor does not answer")?
    }

    pub fn run(self, Start { command, terminal }: Start) -> Result<Running> {
        let (kind, window) = terminal.map(|terminal| (terminal.kind, terminal.window)).unzip();
        let Streams { input, outputs, terminal, theirs } =
            window.map_or_else(Streams::pipes, Streams::terminal)?;
        let command = Command { words: command, terminal: kind };
        command.send(&self.0, theirs.each_ref().map(AsFd::as_fd))?;
        let outputs = outputs.into_iter().map(|output| stream::unfold(output, read).boxed());
        let events = stream::select_all(outputs).chain(self.end().map(Event::Ended).into_stream());
        let resize = move |window| {
            terminal.iter().for_each(|terminal| drop(set_window(terminal, window)));
            future::ready(()).boxed()
        };
        Ok(Running { input: Box::pin(input), resize: Box::new(resize), events: events.boxed() })
    }

    async fn end(mut self) -> End {
        let mut text = Vec::new();
        drop(self.0.read_to_end(&mut text).await);
        let outcome = match serde_json::from_slice(&text) {
            Ok(Ending::Exited(code)) => Outcome::Exited(code),
            Ok(Ending::Signalled(signal)) => Outcome::Signalled(signal),
            Ok(Ending::Stopped { .. }) => return End::broken("the instance has stopped"),
            Ok(Ending::NotStarted(cause)) => {
                return End { exit_code: End::NOT_STARTED, error: Some(cause) };
            }
            _ => return End::broken("the instance's supervisor gave no result for the command"),
        };
        End { exit_code: outcome.exit_code().unwrap_or(End::BROKEN), error: None }
    }
}

impl Streams {
    fn pipes() -> io::Result<Self> {
        let ((input, stdin), (stdout, output), (stderr, errors)) = (pipe()?, pipe()?, pipe()?);
        Ok(Self {
            input,
            outputs: vec![(Stream::Stdout, output), (Stream::Stderr, errors)],
            terminal: None,
            theirs: [
                stdin.into_blocking_fd()?,
                stdout.into_blocking_fd()?,
                stderr.into_blocking_fd()?,
            ],
        })
    }

    fn terminal(window: Window) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = openpt(flags)?;
        unlockpt(&ours)?;
        set_window(&ours, window)?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        let theirs = ioctl_tiocgptpeer(&ours, flags)?;
        Ok(Self {
            input: Sender::from_owned_fd_unchecked(ours.try_clone()?)?,
            outputs: vec![(Stream::Stdout, Receiver::from_owned_fd_unchecked(ours.try_clone()?)?)],
            terminal: Some(ours),
            theirs: [theirs.try_clone()?, theirs.try_clone()?, theirs],
        })
    }
}

fn set_window(terminal: &OwnedFd, Window { rows, columns }: Window) -> io::Result<()> {
    Ok(tcsetwinsize(
        terminal,
        Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
    )?)
}

/// A terminal ends with an error where a pipe ends with nothing.
async fn read((stream, mut from): (Stream, Receiver)) -> Option<(Event, (Stream, Receiver))> {
    let mut bytes = Vec::with_capacity(READ_BYTES);
    from.read_buf(&mut bytes).await.ok().filter(|&count| count > 0)?;
    Some((Event::Output(stream, bytes.into()), (stream, from)))
}
