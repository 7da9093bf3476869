//! The rep's connection to the container engine, which may come and go.

use std::path::PathBuf;
use std::time::Duration;

use bollard::errors::Error;
use bollard::{API_DEFAULT_VERSION, Docker};
use tokio::sync::watch;

/// How long the engine may take to begin an answer.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Engine {
    socket: PathBuf,
    /// Present while the engine answers.
    client: watch::Sender<Option<Docker>>,
}

impl Engine {
    pub async fn open(socket: PathBuf) -> Self {
        let engine = Self { socket, client: watch::Sender::default() };
        engine.client.send_replace(engine.connect().await.ok());
        engine
    }

    /// An error names the field and the cause.
    pub fn client(&self) -> Result<Docker, String> {
        let absent = || format!("cell: no container engine answers at {}", self.socket.display());
        self.client.borrow().clone().ok_or_else(absent)
    }

    async fn connect(&self) -> Result<Docker, Error> {
        let socket = self.socket.to_string_lossy();
        let client =
            Docker::connect_with_unix(&socket, CALL_TIMEOUT.as_secs(), API_DEFAULT_VERSION);
        client?.negotiate_version().await
    }
}
