//! A server for tasks' callbacks.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use bidwell_api::TaskEnded;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use super::{own_address, wait_until};

#[derive(Clone, Debug)]
pub struct Delivery {
    pub ended: TaskEnded,
    pub headers: HeaderMap,
    pub answered: StatusCode,
}

#[derive(Default)]
struct Inbox {
    answer: StatusCode,
    deliveries: Vec<Delivery>,
}

pub struct Receiver {
    pub url: String,
    inbox: Arc<Mutex<Inbox>>,
    _server: Runtime,
}

impl Receiver {
    pub fn answering(status: u16) -> Self {
        let server = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(TcpListener::bind((own_address(), 0))).unwrap();
        let url = format!("http://{}/ended", listener.local_addr().unwrap());
        let inbox = Arc::default();
        let routes = axum::Router::new().route("/ended", post(record));
        server.spawn(axum::serve(listener, routes.with_state(Arc::clone(&inbox))).into_future());
        let receiver = Self { url, inbox, _server: server };
        receiver.answer(status);
        receiver
    }

    pub fn answer(&self, status: u16) {
        self.inbox.lock().unwrap().answer = status.try_into().unwrap();
    }

    pub fn deliveries(&self) -> Vec<Delivery> {
        self.inbox.lock().unwrap().deliveries.clone()
    }

    /// Waits for at least `count` deliveries that were answered with `status`.
    #[track_caller]
    pub fn wait_answered(&self, status: u16, count: usize) -> Vec<Delivery> {
        let answered = || self.deliveries().into_iter().filter(|one| one.answered == status);
        wait_until(|| answered().collect::<Vec<_>>(), |found| found.len() >= count)
    }
}

async fn record(inbox: State<Arc<Mutex<Inbox>>>, headers: HeaderMap, body: String) -> StatusCode {
    let ended = serde_json::from_str(&body).unwrap();
    let mut inbox = inbox.lock().unwrap();
    let answered = inbox.answer;
    inbox.deliveries.push(Delivery { ended, headers, answered });
    answered
}
