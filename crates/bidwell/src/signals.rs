//! Requests to end, caught so that a command can clean up or say what it leaves behind.

use std::io;
use std::process::ExitCode;

use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    /// Catches Ctrl-C, `kill` and a closed terminal from now on.
    pub fn catch() -> io::Result<Self> {
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()]
            .into_iter()
            .map(|kind| Ok((kind, signal(kind)?)))
            .collect::<io::Result<_>>()
            .map(Self)
    }

    /// Waits for one, and returns the code that a shell gives a process which it killed.
    pub async fn next(&mut self) -> ExitCode {
        let (_, which, _) = select_all(self.0.iter_mut().map(|(_, s)| Box::pin(s.recv()))).await;
        ExitCode::from(128 + self.0[which].0.as_raw_value() as u8)
    }
}
