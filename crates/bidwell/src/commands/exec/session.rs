//! Carrying the standard streams to a command and back.

use std::convert::Infallible;
use std::io::{self, Read};

use anyhow::Result;
use bidwell_api::exec::{End, MAX_SILENCE, PING_INTERVAL, Request, Start, output_in};
use bidwell_api::{InstanceStatus, Stream};
use bidwell_daemon::http::Duplex;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::terminal;
use crate::follow::Sink;

const READ_BYTES: usize = 32 << 10;

/// With `as_json`, output is printed as lines of JSON about that instance.
pub async fn hold(
    connection: impl Duplex,
    start: Start,
    as_json: Option<&InstanceStatus>,
) -> Result<End> {
    let (to, from) = WebSocketStream::from_raw_socket(connection, Role::Client, None).await.split();
    tokio::select! {
        failure = send(to, start) => match failure? {},
        end = receive(from, as_json) => end,
    }
}

fn text(request: &Request) -> Message {
    Message::text(serde_json::json!(request).to_string())
}

async fn send(
    mut to: SplitSink<WebSocketStream<impl Duplex>, Message>,
    start: Start,
) -> Result<Infallible> {
    let (mut resizes, has_terminal) =
        (signal(SignalKind::window_change())?, start.terminal.is_some());
    let (mut message, mut input) = (text(&Request::Start(start)), read_input());
    while to.send(message).await.is_ok() {
        message = tokio::select! {
            Some(piece) = input.recv() => match piece? {
                bytes if bytes.is_empty() => text(&Request::EndOfInput),
                bytes => Message::binary(bytes),
            },
            _ = resizes.recv(), if has_terminal => text(&Request::Resize(terminal::window()?)),
            () = tokio::time::sleep(PING_INTERVAL) => Message::Ping(Default::default()),
        };
    }
    // What has arrived may still hold the exit code.
    std::future::pending().await
}

/// In a thread of its own, since a read cannot be cancelled and must not hold up the exit.
fn read_input() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (pieces, input) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut buffer = [0; READ_BYTES];
        loop {
            let piece = io::stdin().read(&mut buffer).map(|count| buffer[..count].to_vec());
            let is_last = !piece.as_ref().is_ok_and(|bytes| !bytes.is_empty());
            if pieces.blocking_send(piece).is_err() || is_last {
                return;
            }
        }
    });
    input
}

async fn receive(
    mut from: SplitStream<WebSocketStream<impl Duplex>>,
    as_json: Option<&InstanceStatus>,
) -> Result<End> {
    let mut end =
        End::broken("the connection was lost or the token revoked, so the command was ended");
    let mut held = [Vec::new(), Vec::new()];
    while let Ok(Some(Ok(message))) = timeout(MAX_SILENCE, from.next()).await {
        match message {
            Message::Binary(message) => match (output_in(&message), as_json) {
                (Some((stream, bytes)), Some(instance)) => {
                    held[stream as usize].extend_from_slice(bytes);
                    Sink::JsonLines.write(instance, stream, &mut held[stream as usize], false)?;
                }
                (Some((Stream::Stdout, bytes)), None) => write(tokio::io::stdout(), bytes).await?,
                (Some((Stream::Stderr, bytes)), None) => write(tokio::io::stderr(), bytes).await?,
                (None, _) => {}
            },
            Message::Text(text) => {
                end = serde_json::from_str(&text)?;
                break;
            }
            _ => {}
        }
    }
    for (stream, held) in [Stream::Stdout, Stream::Stderr].into_iter().zip(&mut held) {
        as_json.map_or(Ok(()), |instance| Sink::JsonLines.write(instance, stream, held, true))?;
    }
    Ok(end)
}

/// Without blocking the pings, which keep the session while a pager holds its output up.
async fn write(mut to: impl AsyncWrite + Unpin, bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}
