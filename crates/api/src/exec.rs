//! The messages of `GET /v1/instances/{id}/exec`, a WebSocket that both daemons serve.
//!
//! Text messages are the JSON below. A client's binary messages are the command's input, and a
//! rep's are its output, after one byte that names the stream.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::limits::MAX_LAUNCH_BYTES;
use crate::{Problem, Stream};

pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// Each side pings this often, and gives up when it has listened for [`MAX_SILENCE`] in vain.
pub const PING_INTERVAL: Duration = Duration::from_secs(2);
pub const MAX_SILENCE: Duration = Duration::from_secs(60);
const MAX_TERMINAL_KIND_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The first message, and only the first.
    Start(Start),
    Resize(Window),
    EndOfInput,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    /// A shell, if it is empty.
    pub command: Vec<String>,
    pub terminal: Option<Terminal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terminal {
    /// The value of `TERM`.
    pub kind: String,
    pub window: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Window {
    pub rows: u16,
    pub columns: u16,
}

/// A rep's last message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// As a shell would report it.
    pub exit_code: i32,
    /// Why the command did not run, or did not run to its own end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl End {
    /// As `docker exec` has them: the fault is Bidwell's, or the command could not be started.
    pub const BROKEN: i32 = 125;
    pub const NOT_STARTED: i32 = 127;

    pub fn broken(cause: impl ToString) -> Self {
        Self { exit_code: Self::BROKEN, error: Some(cause.to_string()) }
    }
}

impl Start {
    pub fn validate(&self) -> Result<(), Problem> {
        let text = self.command.join(" ");
        let kind = self.terminal.as_ref().map_or("", |terminal| &terminal.kind);
        if text.contains('\0') {
            Err(Problem::invalid("command", "contains a NUL character"))
        } else if text.len() > MAX_LAUNCH_BYTES {
            Err(Problem::invalid("command", format!("is longer than {MAX_LAUNCH_BYTES} bytes")))
        } else if kind.len() > MAX_TERMINAL_KIND_BYTES || kind.contains(char::is_control) {
            Err(Problem::invalid("terminal.kind", "is not a terminal's name, such as \"xterm\""))
        } else {
            Ok(())
        }
    }
}

pub fn output_message(stream: Stream, bytes: &[u8]) -> Vec<u8> {
    [&[if stream == Stream::Stdout { 1 } else { 2 }], bytes].concat()
}

pub fn output_in(message: &[u8]) -> Option<(Stream, &[u8])> {
    match message {
        [1, bytes @ ..] => Some((Stream::Stdout, bytes)),
        [2, bytes @ ..] => Some((Stream::Stderr, bytes)),
        _ => None,
    }
}
