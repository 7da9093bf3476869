//! A web server for artifacts.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::harness::own_address;

#[derive(Default)]
struct Stock {
    files: HashMap<String, Vec<u8>>,
    asked: Vec<(String, HeaderMap)>,
}

/// Besides its files it has `/go?URL`, `/stall`, and `/flaky`, which fails once.
pub struct Shelf {
    pub url: String,
    stock: Arc<Mutex<Stock>>,
    _server: Runtime,
}

impl Shelf {
    pub fn start() -> Self {
        let server = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(TcpListener::bind((own_address(), 0))).unwrap();
        let (url, stock) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let routes = axum::Router::new().fallback(serve).with_state(Arc::clone(&stock));
        server.spawn(axum::serve(listener, routes).into_future());
        Self { url, stock, _server: server }
    }

    /// Returns an entry for `artifacts`.
    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) -> Value {
        self.stock.lock().unwrap().files.insert(path.into(), bytes.as_ref().into());
        let checksum = hex::encode(digest(&SHA256, bytes.as_ref()));
        json!({"url": format!("{}{path}", self.url), "checksum": format!("sha256:{checksum}")})
    }

    pub fn asked(&self, path: &str) -> Vec<HeaderMap> {
        let asked = self.stock.lock().unwrap().asked.clone();
        asked.into_iter().filter(|(it, _)| it == path).map(|(_, headers)| headers).collect()
    }
}

async fn serve(stock: State<Arc<Mutex<Stock>>>, uri: Uri, headers: HeaderMap) -> Response {
    let (is_first, file) = {
        let mut stock = stock.lock().unwrap();
        let is_first = stock.asked.iter().all(|(path, _)| path != uri.path());
        stock.asked.push((uri.path().into(), headers));
        (is_first, stock.files.get(uri.path()).cloned())
    };
    match uri.path() {
        "/go" => Redirect::temporary(uri.query().unwrap()).into_response(),
        "/stall" => std::future::pending().await,
        "/flaky" if is_first => StatusCode::BAD_GATEWAY.into_response(),
        _ => file.ok_or(StatusCode::NOT_FOUND).into_response(),
    }
}

pub fn tar_gz(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o755);
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}
