//! An `exec` session: one command in an instance, over a WebSocket.
//!
//! Nothing is queued in either direction, so a slow reader slows the writer.

use std::sync::Arc;

use axum::response::Response;
use bidwell_api::exec::{
    End, MAX_MESSAGE_BYTES, MAX_SILENCE, PING_INTERVAL, Request, Start, output_message,
};
use bidwell_api::{InstanceId, Problem, from_json};
use bidwell_daemon::http::{Duplex, WebSocket};
use futures::stream::{BoxStream, SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::cell::Cell;
use crate::commands::{Entrance, Event, Running};

const MAX_CELL_SESSIONS: usize = 64;
const SHELL: [&str; 3] = ["/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec /bin/sh"];
/// What Ctrl-D sends. A terminal has no other end of input.
const END_OF_FILE: [u8; 1] = [4];

static SESSIONS: Semaphore = Semaphore::const_new(MAX_CELL_SESSIONS);

type Socket = WebSocketStream<Box<dyn Duplex>>;

pub async fn open(cell: Arc<Cell>, id: InstanceId, socket: WebSocket) -> Result<Response, Problem> {
    let simulated = || Problem::conflict("this cell is simulated, so its instances run nothing");
    let processes = cell.processes.as_ref().ok_or_else(simulated)?;
    let holding = cell.step(|rep, _| rep.running(id).cloned());
    let holding =
        holding.ok_or_else(|| Problem::conflict(format!("the instance {id} is not running")))?;
    let place = SESSIONS.try_acquire().map_err(|_| {
        Problem::too_many(format!("this cell already has {MAX_CELL_SESSIONS} exec sessions"))
    })?;
    let entrance = Entrance::open(processes, &holding).await;
    let entrance =
        entrance.map_err(|error| Problem::unavailable(format!("cannot enter {id}: {error:#}")))?;
    Ok(socket.accept(async move |stream| {
        let _place = place;
        let limit = Some(MAX_MESSAGE_BYTES);
        let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
        let socket = WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await;
        let (mut to, mut from) = socket.split();
        if let Some(end) = converse(entrance, &mut to, &mut from).await {
            take_leave(end, to, from).await;
        }
    }))
}

/// `None` if the client has gone.
async fn converse(
    entrance: Entrance,
    to: &mut SplitSink<Socket, Message>,
    from: &mut SplitStream<Socket>,
) -> Option<End> {
    let start = match timeout(MAX_SILENCE, next(from)).await.ok()?? {
        Message::Text(text) => start_in(text.as_bytes()),
        _ => Err(unstarted()),
    };
    let start = match start {
        Ok(start) => start,
        Err(problem) => return Some(End::broken(problem)),
    };
    let has_terminal = start.terminal.is_some();
    let Running { input, resize, events } = match entrance.run(start).await {
        Ok(running) => running,
        Err(error) => return Some(End::broken(format!("cannot run the command: {error:#}"))),
    };
    let feed = async {
        // Input that the command no longer takes is dropped, and its output still counts.
        let mut input = Some(input);
        loop {
            match (next(from).await?, &mut input) {
                (Message::Binary(bytes), Some(open)) => drop(open.write_all(&bytes).await),
                (Message::Text(text), open) => match (from_json(text.as_bytes()), open) {
                    (Ok(Request::Resize(window)), _) => resize(window).await,
                    (Ok(Request::EndOfInput), Some(open)) if has_terminal => {
                        drop(open.write_all(&END_OF_FILE).await);
                    }
                    (Ok(Request::EndOfInput), open) => {
                        if let Some(mut open) = open.take() {
                            drop(open.shutdown().await);
                        }
                    }
                    (Ok(Request::Start(_)), _) => {
                        return Some(End::broken("start: was sent twice"));
                    }
                    (Err(problem), _) => return Some(End::broken(problem)),
                },
                _ => {}
            }
        }
    };
    tokio::select! {
        end = feed => end,
        end = pass_on(events, to) => end,
    }
}

fn start_in(json: &[u8]) -> Result<Start, Problem> {
    let Request::Start(mut start) = from_json(json)? else { return Err(unstarted()) };
    if start.command.is_empty() {
        start.command = SHELL.map(String::from).into();
    }
    start.validate().map(|()| start)
}

fn unstarted() -> Problem {
    Problem::invalid("start", "must be the first message")
}

/// The next text or bytes, unless the client has gone or fallen silent.
async fn next(from: &mut SplitStream<Socket>) -> Option<Message> {
    loop {
        match timeout(MAX_SILENCE, from.next()).await.ok()??.ok()? {
            Message::Close(_) => return None,
            message @ (Message::Text(_) | Message::Binary(_)) => return Some(message),
            _ => {}
        }
    }
}

/// The pings also reveal a client that has gone while its input is held up.
async fn pass_on(
    mut events: BoxStream<'static, Event>,
    to: &mut SplitSink<Socket, Message>,
) -> Option<End> {
    let mut pings = interval(PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let message = tokio::select! {
            event = events.next() => match event? {
                Event::Output(stream, bytes) => Message::binary(output_message(stream, &bytes)),
                Event::Ended(end) => return Some(end),
            },
            _ = pings.tick() => Message::Ping(Default::default()),
        };
        to.send(message).await.ok()?;
    }
}

/// Reads on until the client closes too: closing on unread input would reset the connection, and
/// lose the end of the output.
async fn take_leave(end: End, mut to: SplitSink<Socket, Message>, mut from: SplitStream<Socket>) {
    let farewell = async {
        drop(to.send(Message::text(serde_json::json!(end).to_string())).await);
        drop(to.close().await);
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = farewell => {}
        () = async { while next(&mut from).await.is_some() {} } => {}
    }
}
